/** What the author of a plain handler sees. It is written for revision 2026-07-28; older clients are translated. */
import type { HttpHeaders, Principal } from '../protocol/service.js';

type Fields = { [key: string]: unknown };

interface Params {
  _meta: Fields;
}

interface Paged extends Params {
  cursor?: string;
}

/** The params of a method that can answer with `input_required`, and is then called again with the answers. */
interface Retried extends Params {
  inputResponses?: Record<string, Fields>;
  /** As the client sent it back: do not trust it. */
  requestState?: string;
}

interface Completing extends Params {
  ref: { type: 'ref/prompt'; name: string } | { type: 'ref/resource'; uri: string };
  argument: { name: string; value: string };
}

/** A request, told apart by its `method`. `Extra` names any methods of your own. */
export type HandlerRequest<Extra extends string = never> =
  | { method: 'tools/list' | 'prompts/list' | 'resources/list' | 'resources/templates/list'; params: Paged }
  | { method: 'tools/call'; params: Retried & { name: string; arguments: Fields } }
  | { method: 'prompts/get'; params: Retried & { name: string; arguments: Fields } }
  | { method: 'resources/read'; params: Retried & { uri: string } }
  | { method: 'completion/complete'; params: Completing }
  | (Extra extends string ? { method: Extra; params: Params & Fields } : never);

/** A result as the specification has it. `resultType`, `ttlMs`, `cacheScope` and the server's name are filled in. */
export interface HandlerResult {
  tools?: readonly ({ name: string; inputSchema: Fields } & Fields)[];
  content?: readonly ({ type: string } & Fields)[];
  isError?: boolean;
  resultType?: string;
  inputRequests?: Record<string, { method: string; params?: Fields }>;
  requestState?: string;
  _meta?: Fields;
  [key: string]: unknown;
}

export type LogLevel = 'debug' | 'info' | 'notice' | 'warning' | 'error' | 'critical' | 'alert' | 'emergency';

/** What is known of one request beside its text, and the way back to its client until it is answered. */
export interface HandlerContext {
  readonly principal: Principal;
  /** The HTTP headers of a request in revision 2026-07-28. */
  readonly headers: HttpHeaders | undefined;
  /** Aborts when the client cancels or goes, or the time is up. */
  readonly signal: AbortSignal;
  /** Sent if the client asked for progress. */
  progress(progress: number, total?: number, message?: string): void;
  /** Sent if the client asked for logs of that level. */
  log(level: LogLevel, data: unknown, logger?: string): void;
}

/**
 * Answers one request. `undefined` means that there is no such method, and an `RpcError` is sent as it is. Anything
 * else that it throws is logged, and the client is told only of an internal error.
 */
export type Handler<Extra extends string = never> = (
  request: HandlerRequest<Extra>,
  context: HandlerContext,
) => HandlerResult | undefined | Promise<HandlerResult | undefined>;

/** Thrown by a handler to answer with a JSON-RPC error, such as -32602 for an unknown tool. */
export class RpcError extends Error {
  override readonly name = 'RpcError';

  constructor(
    readonly code: number,
    message: string,
    readonly data?: unknown,
  ) {
    super(message);
    if (!Number.isInteger(code)) throw new TypeError('RpcError takes an integer code, then a message');
  }
}
