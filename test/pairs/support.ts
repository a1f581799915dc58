/** A bridge in this process, with callers who can be told apart, and modern calls by hand. */
import {
  type CommandOptions,
  fromCommand,
  type HttpServer,
  type Middleware,
  type ServeHttpOptions,
  type Source,
  serveHttp,
} from 'mcp-ferry';
import type { SdkServer } from '../support/servers.js';
import { answer, type Fields, post, type RpcMessage } from '../support/wire.js';

/** The `x-user` header says who is calling. */
const byHeader: Middleware = (next, context) => {
  context.gates.push((exchange) => {
    const id = exchange.headers['x-user'];
    if (typeof id === 'string') exchange.principal = { id, scopes: [] };
    return false;
  });
  return next;
};

export type Bridged = HttpServer & { readonly logged: string[] };

export async function bridge(source: Source, options: ServeHttpOptions = {}): Promise<Bridged> {
  const logged: string[] = [];
  const keep = (message: string): void => void logged.push(message);
  const log = { debug: keep, info: keep, warn: keep, error: keep };
  return Object.assign(await serveHttp(source, { port: 0, drain: '1ms', middleware: [byHeader], log, ...options }), {
    logged,
  });
}

export function child(server: SdkServer, options?: CommandOptions): Source {
  const [, command, ...args] = server.target;
  return fromCommand(command as string, args, options);
}

export const as = (user: string): { name: string; headers: Record<string, string> } => ({
  name: user,
  headers: { 'x-user': user },
});

export interface Round extends RpcMessage {
  /** The text of a complete result. */
  text: string | undefined;
  asks: Record<string, { method: string; params: Fields }>;
  requestState: string | undefined;
}

export interface RoundOptions {
  user?: string;
  capabilities?: Fields;
  signal?: AbortSignal;
}

/** One modern `tools/call`, with no retry. */
export async function round(url: string, params: Fields, options: RoundOptions = {}): Promise<Round> {
  const { user, signal, capabilities = { elicitation: { form: {}, url: {} }, sampling: {} } } = options;
  const _meta = { 'io.modelcontextprotocol/clientCapabilities': capabilities, ...(params._meta as Fields) };
  const message = await answer(post(url, 'tools/call', { ...params, _meta }, { headers: { 'x-user': user }, signal }));
  const { content, inputRequests = {}, requestState } = message.result ?? {};
  return { ...message, text: content?.[0]?.text, asks: inputRequests, requestState } as Round;
}

/** The params of the retry that accepts each ask of `first` with `name`. */
export function accepting(params: Fields, first: Round, name: string): Fields {
  const answers = Object.keys(first.asks).map((key) => [key, { action: 'accept', content: { name } }]);
  return { ...params, requestState: first.requestState, inputResponses: Object.fromEntries(answers) };
}

export function isRunning(pid: unknown): boolean {
  try {
    return process.kill(pid as number, 0);
  } catch {
    return false;
  }
}
