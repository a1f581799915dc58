/** The parts of the official SDKs that we use. They are spelled out, so that our types need neither line installed. */
import type { AuthInfo } from '../embedded/auth-info.js';
import type { Principal } from '../protocol/service.js';
import type { Era } from '../protocol/versions.js';

/** An `McpServer` or a `Server`, of SDK 2.x or 1.x. */
export interface SdkServer {
  connect(transport: never): Promise<void>;
  close(): Promise<void>;
}

/** Whom an instance of the server is made for. */
export interface FactoryContext {
  readonly era: Era;
  readonly principal: Principal;
  /** That of the caller's first request, if it is authenticated. Each call brings its own, with a current token. */
  readonly authInfo?: AuthInfo;
}

/** Gives a new server each time. */
export type SdkFactory = (context: FactoryContext) => SdkServer | Promise<SdkServer>;

/** A JSON-RPC message as the SDKs hold it. */
export interface SdkMessage {
  jsonrpc: '2.0';
  id?: string | number | undefined;
  method?: string;
  params?: object | undefined;
  result?: object;
  error?: object;
}

export interface Challenge {
  readonly scopes: readonly string[];
  readonly errorDescription?: string;
}

export type ScopeResolver = (context: {
  request: SdkMessage;
  authInfo: AuthInfo | undefined;
}) => Challenge | undefined | Promise<Challenge | undefined>;

/** What a server is connected to. */
export interface ServerTransport {
  sessionId?: string;
  onmessage?: (message: SdkMessage, extra?: object) => void;
  onclose?: () => void;
  onerror?: (error: Error) => void;
  start(): Promise<void>;
  send(message: SdkMessage, options?: { relatedRequestId?: string | number }): Promise<void>;
  close(): Promise<void>;
  setScopeChallengeResolver?(resolver: ScopeResolver): void;
}

/** The low-level `Server`. */
export interface Core {
  onerror?: ((error: Error) => void) | undefined;
  getCapabilities(): { resources?: { subscribe?: boolean } };
  /** Only 2.x has it. */
  getNegotiatedProtocolVersion?(): string | undefined;
}

export function coreOf(server: SdkServer): Core {
  return (server as { server?: Core }).server ?? (server as unknown as Core);
}

export function isV2(core: Core): boolean {
  return core.getNegotiatedProtocolVersion !== undefined;
}
