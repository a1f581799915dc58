/** The bounds that take minutes or thousands of calls to meet, with the server in this process. */
import { once } from 'node:events';
import { type IncomingMessage, ServerResponse } from 'node:http';
import { afterEach, expect, test, vi } from 'vitest';
import { fromCommand, type HttpServer, type ServeHttpOptions, serveHttp, stderrLog } from '../../src/api/index.js';
import type { Gate } from '../../src/protocol/exchange.js';
import { type Middleware, wrap } from '../../src/protocol/service.js';
import { fixture } from '../support/processes.js';
import { begin, callBody, callHeaders, raw } from '../support/raw.js';
import { all, events, nextWith, rpc, toolCall, WireSession } from '../support/session.js';
import { answer } from '../support/wire.js';
import { stateOf, textOf } from './scripted.js';

function start(options: ServeHttpOptions = {}): Promise<HttpServer> {
  const [command, ...args] = fixture('scripted', 'modern');
  return serveHttp(fromCommand(command as string, args), {
    port: 0,
    drain: 1,
    log: stderrLog({ level: 'error' }),
    ...options,
  });
}

function gated(gate: Gate): Middleware[] {
  return [
    (next, { gates }) => {
      gates.push(gate);
      return next;
    },
  ];
}

afterEach(() => void vi.restoreAllMocks());

test('past --max-buffered a large upload waits and then gets 503, while small calls go on', async () => {
  await using server = await start({ maxBuffered: '1MB' });
  const send = (name: string): ReturnType<typeof raw> =>
    raw(server.url, callHeaders(name), callBody(name, `{"padding":"${'x'.repeat(2e6)}"}`));
  const holding = send('sleep');
  await expect.poll(() => stateOf(server.url)).toMatchObject({ running: 1 });
  expect(await send('pid')).toMatchObject({
    status: 503,
    headers: { 'retry-after': '5' },
    body: expect.stringContaining('--max-buffered'),
  });
  const waiting = send('pid');
  await textOf(server.url, 'release');
  expect([(await holding).status, (await waiting).status]).toEqual([200, 200]);
});

test.each(['application/json', 'text/event-stream'])('a reader of %s that takes nothing is cut off', async (accept) => {
  const { setTimeout } = ServerResponse.prototype;
  const watch = vi.spyOn(ServerResponse.prototype, 'setTimeout');
  watch.mockImplementation(function (this: ServerResponse, _ms, callback) {
    return setTimeout.call(this, 100, callback);
  });
  await using server = await start();
  const sent = begin(server.url, { ...callHeaders('big'), accept }).end(callBody('big', '{"size":20000000}'));
  const [response] = (await once(sent, 'response')) as [IncomingMessage];
  await expect.poll(() => (watch.mock.contexts[0] as ServerResponse).destroyed).toBe(true);
  await expect(once(response.resume(), 'end')).rejects.toThrow('aborted');
});

test('a client that leaves while a gate is at work takes no session', async () => {
  const gate = vi.fn<Gate>(() => false);
  let left = false;
  gate.mockImplementationOnce(async (exchange) => {
    await new Promise<void>((resolve) => {
      exchange.onAbort = resolve;
      leaving.destroy();
    });
    left = true;
    return false;
  });
  await using server = await start({ maxSessions: 1, middleware: gated(gate) });
  const url = new URL('/sse', server.url).href;
  const leaving = begin(url, {}, 'GET').end();
  await expect.poll(() => left).toBe(true);
  expect((await fetch(url)).status).toBe(200);
});

test("another caller's session is not found, on either binding", async () => {
  const byHeader: Gate = (exchange) => {
    exchange.principal = { id: `${exchange.headers.user}`, scopes: [] };
    return false;
  };
  await using server = await start({ middleware: gated(byHeader) });
  const session = await WireSession.open(server.url, undefined, {}, { user: 'one' });
  const { data } = await nextWith(
    events(await fetch(new URL('/sse', server.url), { headers: { user: 'one' } })),
    'data',
  );
  for (const client of [session, new WireSession(new URL(data as string, server.url).href, { user: 'one' })]) {
    const note = rpc(undefined, 'notifications/custom');
    expect([(await client.post(note, { user: 'two' })).status, (await client.post(note)).status]).toEqual([404, 202]);
  }
});

test('a session may have 10,000 requests in flight, and no more', async () => {
  let held = 0;
  const holding: Middleware = (next) =>
    wrap(next, {
      request(request, call) {
        if (request.method !== 'tools/call') return next.request(request, call);
        held++;
        return call.cancel.race(new Promise(() => {}));
      },
    });
  await using server = await start({ middleware: [holding] });
  await using session = await WireSession.open(server.url, '2025-03-26');
  const batch = Array.from({ length: 1000 }, (_, id) => toolCall(id, 'sleep'));
  await Promise.all(Array.from({ length: 10 }, () => session.post(batch)));
  expect(held).toBe(10_000);
  expect(await answer(session.post(rpc(1, 'ping')))).toMatchObject({ status: 503, id: 1 });
});

test('events are kept for five minutes', async () => {
  await using server = await start({ sessionIdle: '2s' });
  await using session = await WireSession.open(server.url);
  const active = await session.get();
  const stream = events(await session.post(toolCall(1, 'sleep', { ms: 1, steps: 1 }, 't')));
  const { id } = await nextWith(stream, 'id');
  await all(stream);
  expect([active.status, (await session.get(id)).status]).toEqual([200, 200]);
  const now = performance.now.bind(performance);
  vi.spyOn(performance, 'now').mockImplementation(() => now() + 300_000);
  await expect.poll(async () => (await session.get(id)).status).toBe(400);
});
