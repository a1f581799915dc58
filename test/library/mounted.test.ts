/** One suite over every way to mount a handler. */
import { once } from 'node:events';
import { request as httpRequest, type IncomingMessage } from 'node:http';
import { getRequestListener } from '@hono/node-server';
import { SSEClientTransport } from '@modelcontextprotocol/client';
import express from 'express';
import fastify from 'fastify';
import { Hono } from 'hono';
import { fetchHandler, fromHandler, type HttpOptions, merge, nodeHandler, type Source } from 'mcp-ferry';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { answer, callTool, post } from '../support/wire.js';
import { connect, ERAS, recorder, text, textOf } from './clients.js';
import { type Host, host, type Listener } from './hosts.js';

const events: string[] = [];
const source = fromHandler(async ({ method, params }, { progress, signal }) => {
  if (method !== 'tools/call') return { tools: [] };
  if (params.name === 'wait') {
    events.push('waiting');
    await once(signal, 'abort');
    events.push('aborted');
  }
  for (let step = 1; step <= 300; step++) progress(step, 300, '.'.repeat(1000));
  return text(`${params.arguments.say}`);
});
const options: HttpOptions = { log: recorder(), maxMessage: '90kB', allowOrigins: ['https://app.example.com'] };

interface Mounting {
  listener: Listener;
  close(): Promise<void>;
}

function inExpress(...parsers: express.RequestHandler[]): Mounting {
  const mcp = nodeHandler(source, options);
  return { listener: express().use('/api', ...parsers, mcp), close: mcp.close };
}

function inHono(parses: boolean): Mounting {
  const mcp = fetchHandler(source, options);
  const app = new Hono().all('/api/*', async ({ req }) =>
    mcp(req.raw, { parsedBody: parses && req.method === 'POST' ? await req.json() : undefined }),
  );
  return { listener: getRequestListener(app.fetch, { overrideGlobalObjects: false }), close: mcp.close };
}

const MOUNTINGS: Record<string, () => Mounting | Promise<Mounting>> = {
  'node:http'() {
    const listener = nodeHandler(source, options);
    return { listener, close: listener.close };
  },
  Express: () => inExpress(),
  'Express after express.json': () => inExpress(express.json()),
  'Express after express.raw': () => inExpress(express.raw({ type: 'application/json' })),
  async Fastify() {
    const mcp = nodeHandler(source, options);
    const app = fastify().all('/api/*', (request, reply) => mcp(request.raw, reply.hijack().raw, request.body));
    await app.ready();
    return { listener: app.routing, close: mcp.close };
  },
  Hono: () => inHono(false),
  'Hono after req.json': () => inHono(true),
};

describe.each(Object.entries(MOUNTINGS))('in %s', (_name, mountIt) => {
  let mounting: Mounting;
  let server: Host;
  let url: string;
  beforeAll(async () => {
    mounting = await mountIt();
    server = await host(mounting.listener);
    url = `${server.origin}/api/mcp`;
  });
  afterAll(async () => {
    await mounting.close();
    await server[Symbol.asyncDispose]();
  });

  test.each(ERAS)('a %s client gets all of its progress, and its result', async (era) => {
    await using client = await connect(era, url);
    const steps: number[] = [];
    const onprogress = ({ progress }: { progress: number }): void => void steps.push(progress);
    expect(textOf(await client.callTool({ name: 'say', arguments: { say: 'hé 世界' } }, { onprogress }))).toBe(
      'hé 世界',
    );
    expect(steps).toEqual(Array.from({ length: 300 }, (_, index) => index + 1));
  });

  test('an HTTP+SSE client is served beside them', async () => {
    await using client = await connect('legacy', new SSEClientTransport(new URL('sse', url)));
    expect(textOf(await client.callTool({ name: 'say', arguments: { say: 'old' } }))).toBe('old');
  });

  test('a client that goes cancels its call', async () => {
    events.length = 0;
    const stop = new AbortController();
    const call = callTool(url, 'wait', {}, { signal: stop.signal }).catch(() => {});
    await expect.poll(() => events).toEqual(['waiting']);
    stop.abort();
    await call;
    await expect.poll(() => events).toEqual(['waiting', 'aborted']);
  });

  test('Origin, Host and size are checked', async () => {
    const from = (origin: string): Promise<Response> => post(url, 'tools/list', {}, { headers: { origin } });
    expect((await from('https://other.example.com')).status).toBe(403);
    const allowed = await from('https://app.example.com');
    expect([allowed.status, allowed.headers.get('access-control-allow-origin')]).toEqual([
      200,
      'https://app.example.com',
    ]);
    const [rebound] = await once(httpRequest(url, { headers: { host: 'other.example.com' } }).end(), 'response');
    expect((rebound as IncomingMessage).resume().statusCode).toBe(403);
    expect((await callTool(url, 'say', { say: 'x'.repeat(95_000) })).status).toBe(413);
    expect(textOf((await callTool(url, 'say', { say: 'x'.repeat(80_000) })).result)).toHaveLength(80_000);
  });
});

test('a body that was read and not passed on is an error, not a hang', async () => {
  const log = recorder();
  await using mcp = nodeHandler(source, { log });
  await using server = await host((request, response) => request.resume().on('end', () => mcp(request, response)));
  expect(await answer(post(server.origin, 'tools/list'))).toMatchObject({
    status: 500,
    error: { message: expect.stringContaining('read the request body') },
  });
});

test('close() lets a call in flight finish', async () => {
  let finish = (): void => {};
  const held = fromHandler(async ({ method }) => {
    if (method !== 'tools/call') return { tools: [] };
    await new Promise<void>((resolve) => {
      finish = resolve;
      events.push('held');
    });
    return text('finished');
  });
  const mcp = nodeHandler(held);
  await using server = await host(mcp);
  const call = callTool(server.origin, 'hold');
  await expect.poll(() => events).toContain('held');
  const closing = mcp.close();
  finish();
  await closing;
  expect(textOf((await call).result)).toBe('finished');
});

test('a prefix is not taken for the name of a server, and names under it still are', async () => {
  const named = (name: string): Source => fromHandler(() => ({ tools: [{ name, inputSchema: { type: 'object' } }] }));
  await using mcp = nodeHandler(merge({ db: named('query'), web: named('get') }));
  await using server = await host(mcp);
  const names = async (path: string): Promise<unknown> =>
    ((await answer(post(server.origin + path, 'tools/list'))).result?.tools as { name: string }[] | undefined)?.map(
      ({ name }) => name,
    );
  expect(await names('/api/mcp')).toEqual(['db__query', 'web__get']);
  expect(await names('/api/v1/db/mcp/?x=1')).toEqual(['query']);
});
