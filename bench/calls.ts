/** The requests that the benchmark sends to the echo server. */
import { META, MODERN } from '../test/support/wire.js';
import type { Load } from './measure.js';

export type Era = 'modern' | 'legacy';

export const POST = { 'Content-Type': 'application/json', Accept: 'application/json, text/event-stream' };

/** The arguments of a small call. The server echoes the tag, so that each reply is checked against its own id. */
export const SMALL = '{"tag":"#@ID@#"}';

const CLIENT = { name: 'bench', version: '1.0.0' };

export function initialize(capabilities: object = {}): string {
  const params = { protocolVersion: '2025-11-25', capabilities, clientInfo: CLIENT };
  return JSON.stringify({ jsonrpc: '2.0', id: 0, method: 'initialize', params });
}

export const INITIALIZED = '{"jsonrpc":"2.0","method":"notifications/initialized"}';

/** A request whose id is `@ID@`. `members` is JSON text, and `meta` is added to `_meta`. */
export function request(era: Era, method: string, members = '', meta: object = {}): string {
  const all = era === 'modern' ? { ...META, 'io.modelcontextprotocol/clientInfo': CLIENT, ...meta } : meta;
  const params = [members, Object.keys(all).length > 0 ? `"_meta":${JSON.stringify(all)}` : ''].filter(Boolean);
  return `{"jsonrpc":"2.0","id":@ID@,"method":"${method}","params":{${params.join(',')}}}`;
}

export function toolCall(era: Era, name: string, args: string = SMALL, meta?: object): string {
  return request(era, 'tools/call', `"name":"${name}","arguments":${args}`, meta);
}

export function modernHeaders(method: string, name?: string): Record<string, string> {
  return { ...POST, 'MCP-Protocol-Version': MODERN, 'Mcp-Method': method, ...(name && { 'Mcp-Name': name }) };
}

/** A modern `tools/call`, for wrk. */
export function modernCall(name = 'echo', args: string = SMALL, meta?: object): Load {
  return { body: toolCall('modern', name, args, meta), headers: modernHeaders('tools/call', name) };
}

/** Opens a legacy session, and gives the headers for its requests. */
export async function openSession(url: string, capabilities?: object): Promise<Record<string, string>> {
  const opened = await fetch(url, { method: 'POST', headers: POST, body: initialize(capabilities) });
  const id = opened.headers.get('mcp-session-id');
  if (!(await opened.text()).includes('"result"')) throw new Error(`initialize failed with HTTP ${opened.status}`);
  const headers = { ...POST, 'MCP-Protocol-Version': '2025-11-25', ...(id && { 'Mcp-Session-Id': id }) };
  await (await fetch(url, { method: 'POST', headers, body: INITIALIZED })).text();
  return headers;
}
