/** HTTP with nothing added or hidden, for bodies and headers that `fetch` would not send. */
import { once } from 'node:events';
import { type ClientRequest, type IncomingMessage, type OutgoingHttpHeaders, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { type Fields, META, MODERN } from './wire.js';

export interface RawReply {
  status: number;
  headers: IncomingMessage['headers'];
  body: string;
}

/** The headers of a modern `tools/call`. */
export function callHeaders(name: string): OutgoingHttpHeaders {
  const mirrored = { 'mcp-protocol-version': MODERN, 'mcp-method': 'tools/call', 'mcp-name': name };
  return { 'content-type': 'application/json', ...mirrored };
}

/** The body of a modern `tools/call`. `args` and `id` are JSON text. */
export function callBody(name: string, args = '{}', id = '1', meta: Fields = {}): string {
  const params = `{"name":"${name}","arguments":${args},"_meta":${JSON.stringify({ ...META, ...meta })}}`;
  return `{"jsonrpc":"2.0","id":${id},"method":"tools/call","params":${params}}`;
}

/** Starts a request on a connection of its own. The caller writes the body. */
export function begin(url: string, headers: OutgoingHttpHeaders, method = 'POST'): ClientRequest {
  const options = { method, headers: { connection: 'keep-alive', ...headers }, agent: false };
  return request(url, options).on('error', () => {});
}

export async function replyTo(sent: ClientRequest): Promise<RawReply> {
  const [response] = (await once(sent, 'response')) as [IncomingMessage];
  const reply = { status: response.statusCode as number, headers: response.headers, body: await text(response) };
  sent.destroy();
  return reply;
}

export function raw(
  url: string,
  headers: OutgoingHttpHeaders,
  body?: string | Buffer,
  method = 'POST',
): Promise<RawReply> {
  return replyTo(begin(url, headers, method).end(body));
}
