/** The official clients of both SDK lines, behind one small face. */
import {
  Client,
  type ClientOptions,
  StreamableHTTPClientTransport,
  type Transport,
} from '@modelcontextprotocol/client';
import type { Log } from 'mcp-ferry';
import { MODERN } from '../support/wire.js';

export type Era = 'modern' | 'legacy';
export const ERAS: readonly Era[] = ['modern', 'legacy'];

export type Connected = Client & AsyncDisposable;

/** A client that accepts every elicitation with the name Ada. */
export async function connect(era: Era, to: string | Transport, token?: string): Promise<Connected> {
  const options: ClientOptions = {
    capabilities: { elicitation: { form: {} } },
    versionNegotiation: { mode: era === 'modern' ? { pin: MODERN } : 'legacy' },
  };
  const client = new Client({ name: 'test', version: '1' }, options);
  client.setRequestHandler('elicitation/create', () => ({ action: 'accept', content: { name: 'Ada' } }));
  const requestInit = { headers: token ? { authorization: `Bearer ${token}` } : undefined };
  await client.connect(typeof to === 'string' ? new StreamableHTTPClientTransport(new URL(to), { requestInit }) : to);
  return Object.assign(client, { [Symbol.asyncDispose]: () => client.close() });
}

export function textOf(result: unknown): string | undefined {
  return (result as { content?: { text?: string }[] } | undefined)?.content?.[0]?.text;
}

export function text(value: string): { content: { type: 'text'; text: string }[] } {
  return { content: [{ type: 'text', text: value }] };
}

/** A log that keeps its warnings and errors. */
export function recorder(): Log & { lines: string[] } {
  const lines: string[] = [];
  const keep = (message: string): void => void lines.push(message);
  return { lines, debug() {}, info() {}, warn: keep, error: keep };
}
