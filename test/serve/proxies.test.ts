import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { SSEClientTransport } from '@modelcontextprotocol/sdk/client/sse.js';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { type Nginx, nginx } from '../support/nginx.js';
import { fixture, type Listening, serve } from '../support/processes.js';
import { callTool } from '../support/wire.js';

const CALL = 5000;
let lively: Listening;
let silent: Listening;
let proxy: Nginx;

beforeAll(async () => {
  const child = ['--', ...fixture('scripted', 'legacy')];
  [lively, silent] = await Promise.all([serve(['--keep-alive', '300ms', ...child]), serve(child)]);
  const route = (name: string, { url }: Listening): string =>
    `location /${name}/ { proxy_pass ${new URL(url).origin}/; proxy_http_version 1.1; proxy_read_timeout 3s; }`;
  proxy = await nginx(route('lively', lively) + route('silent', silent));
});
afterAll(() => Promise.all([proxy, lively, silent].map((one) => one[Symbol.asyncDispose]())));

test.concurrent('nginx cuts a quiet call if the keep-alive is longer than its read timeout', async () => {
  await expect(callTool(`${proxy.origin}/silent/mcp`, 'sleep', { ms: CALL })).rejects.toThrow(/not valid JSON/);
});

test.concurrent.each(['application/json, text/event-stream', 'application/json'])(
  'a call outlasts the read timeout of nginx, for a client that accepts %s',
  async (accept) => {
    const reply = await callTool(`${proxy.origin}/lively/mcp`, 'sleep', { ms: CALL }, { headers: { accept } });
    expect(reply).toMatchObject({ status: 200, result: { content: [{ text: 'slept' }] } });
  },
);

test.concurrent('HTTP+SSE works under a prefix, and its stream outlasts the read timeout', async () => {
  const client = new Client({ name: 'test', version: '1' });
  await client.connect(new SSEClientTransport(new URL(`${proxy.origin}/lively/sse`)));
  const result = await client.callTool({ name: 'sleep', arguments: { ms: CALL } });
  await client.close();
  expect(result.content).toEqual([{ type: 'text', text: 'slept' }]);
});
