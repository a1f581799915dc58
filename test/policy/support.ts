import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import { fromCommand, type HttpServer, type Middleware, type Principal, serveHttp, stderrLog } from 'mcp-ferry';
import { fixture } from '../support/processes.js';
import {
  answer,
  callTool,
  type Fields,
  MODERN,
  messages,
  type PostOptions,
  post,
  type RpcMessage,
} from '../support/wire.js';

export const JSON_POST = { 'content-type': 'application/json', accept: 'application/json, text/event-stream' };

/** Stands in for authentication: the caller is whoever `as` says. */
const trusting: Middleware = (next, context) => {
  context.gates.push((exchange) => {
    const given = exchange.headers['x-principal'];
    if (typeof given === 'string') exchange.principal = JSON.parse(given);
    return false;
  });
  return next;
};

export function as(id: string, rest: Partial<Principal> = {}): PostOptions {
  return { headers: { 'x-principal': JSON.stringify({ id, scopes: [], ...rest }) } };
}

/** One modern shelf for all callers, behind middleware. */
export function shelf(...middleware: Middleware[]): Promise<HttpServer> {
  const [command, ...args] = fixture('shelf', 'modern');
  return serveHttp(fromCommand(command as string, args, { isolate: 'shared' }), {
    port: 0,
    drain: 1,
    log: stderrLog({ level: 'error' }),
    middleware: [trusting, ...middleware],
  });
}

export async function toolValue<T>(url: string, name: string, args?: Fields, options?: PostOptions): Promise<T> {
  return JSON.parse((await callTool(url, name, args, options)).result?.content?.[0]?.text as string);
}

/** One field of each item of a list. */
export async function listed(url: string, method: string, field = 'name', options?: PostOptions): Promise<unknown[]> {
  const { result } = await answer(post(url, method, {}, options));
  return (Object.values(result as Fields).find(Array.isArray) as Fields[]).map((item) => item[field]);
}

export async function statusOf(url: string, method: string, params?: Fields, options?: PostOptions): Promise<number> {
  return (await answer(post(url, method, params, options))).status;
}

/** Sends a request's headers and never its body. */
export async function headersOnly(url: string, method: string, headers: Fields = {}): Promise<IncomingMessage> {
  const standard = { 'content-length': '500', 'mcp-protocol-version': MODERN, 'mcp-method': method };
  const sent = request(url, { method: 'POST', headers: { ...JSON_POST, ...standard, ...headers } });
  sent.on('error', () => {}).flushHeaders();
  const [response] = await once(sent, 'response');
  sent.destroy();
  return response;
}

/** Opens a legacy session of the one revision that has batches. Gives the function that posts to it. */
export async function legacySession(url: string): Promise<(body: unknown, headers?: Fields) => Promise<Response>> {
  let session = {};
  const send = (body: unknown, headers: Fields = {}): Promise<Response> =>
    fetch(url, {
      method: 'POST',
      headers: { ...JSON_POST, ...session, ...headers },
      body: typeof body === 'string' ? body : JSON.stringify(body),
    });
  const clientInfo = { name: 'test', version: '1' };
  const opened = await send(rpc('initialize', { protocolVersion: '2025-03-26', capabilities: {}, clientInfo }));
  await opened.text();
  session = { 'mcp-session-id': opened.headers.get('mcp-session-id') };
  await send({ jsonrpc: '2.0', method: 'notifications/initialized' });
  return send;
}

export function rpc(method: string, params: Fields, id = 1): Fields {
  return { jsonrpc: '2.0', id, method, params };
}

export interface Stream extends Disposable {
  next(): Promise<RpcMessage>;
}

/** Resolves when the subscription is acknowledged. */
export async function listen(url: string, notifications: Fields, options?: PostOptions): Promise<Stream> {
  const controller = new AbortController();
  const response = await post(
    url,
    'subscriptions/listen',
    { notifications },
    { ...options, signal: controller.signal },
  );
  if (!response.ok) throw new Error(`Refused with ${response.status}`);
  const stream = messages(response);
  await stream.next();
  return { next: async () => (await stream.next()).value, [Symbol.dispose]: () => controller.abort() };
}
