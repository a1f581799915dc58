import { capacity, type Middleware, rateLimit, wrap } from 'mcp-ferry';
import { expect, test, vi } from 'vitest';
import { connectRedis } from '../../src/stores/redis.js';
import { fixture, serve } from '../support/processes.js';
import { redis } from '../support/redis.js';
import { callTool, type PostOptions, post } from '../support/wire.js';
import { as, headersOnly, legacySession, listen, rpc, shelf, statusOf } from './support.js';

async function statuses(url: string, names: string[], options?: PostOptions): Promise<number[]> {
  const all: number[] = [];
  for (const name of names) all.push((await callTool(url, name, {}, options)).status);
  return all;
}

test('a rate is for each principal, in both eras, and is then enforced from headers alone', async () => {
  await using ferry = await shelf(rateLimit('3/h'));
  const burst = await Promise.all([1, 2, 3, 4, 5].map(() => callTool(ferry.url, 'read')));
  expect(burst.map(({ status }) => status).sort()).toEqual([200, 200, 200, 429, 429]);
  const early = await headersOnly(ferry.url, 'tools/call', { 'mcp-name': 'read' });
  expect(early.statusCode).toBe(429);
  expect(Number(early.headers['retry-after'])).toBeGreaterThan(3000);
  const legacy = await (await legacySession(ferry.url))(rpc('tools/call', { name: 'read' }));
  expect([legacy.status, legacy.headers.get('retry-after')]).toEqual([429, expect.stringMatching(/^\d+$/)]);
  expect(await statusOf(ferry.url, 'server/discover')).toBe(200);
  expect(await statuses(ferry.url, ['read'], as('ann'))).toEqual([200]);
});

test('a rate starts afresh when its period ends', async () => {
  await using ferry = await shelf(rateLimit('1/s'));
  await expect.poll(() => statuses(ferry.url, ['read', 'read'])).toContain(429);
  await expect.poll(() => statuses(ferry.url, ['read'])).toEqual([200]);
});

test("a tool's rate leaves the others, and what it refuses does not use up the general one", async () => {
  await using ferry = await serve([
    '--rate-limit',
    '4/h',
    '--rate-limit',
    're*=1/h',
    '--',
    ...fixture('shelf', 'modern'),
  ]);
  const names = ['read', 'read', 'READ', 'release', 'seen', 'seen', 'seen'];
  expect(await statuses(ferry.url, names)).toEqual([200, 429, 429, 200, 200, 200, 429]);
});

test('each request of a batch counts, and invented tools are bounded', async () => {
  await using ferry = await shelf(rateLimit({ rates: [{ rate: '5/h', perTool: true }] }));
  const send = await legacySession(ferry.url);
  const batch = Array.from({ length: 1000 }, (_, id) => rpc('tools/call', { name: `tool${id}` }, id));
  expect(await (await send(batch)).text()).not.toContain('rate-limited');
  expect(await statuses(ferry.url, ['tool1000', 'tool1'])).toEqual([429, 200]);
});

test('replicas share a rate through the store, and keep their own while it is down', async () => {
  await using store = await redis();
  const options = { rates: [{ rate: '3/h' }], store: store.url };
  await using first = await shelf(rateLimit(options));
  await using second = await shelf(rateLimit(options));
  let callers = 0;
  const across = async (): Promise<number[]> => {
    const caller = as(`caller${callers++}`);
    const calls = ['read', 'read'];
    return [...(await statuses(first.url, calls, caller)), ...(await statuses(second.url, calls, caller))];
  };
  await expect.poll(across).toEqual([200, 200, 200, 429]);
  expect(await statuses(first.url, ['read', 'read'], as('ann'))).toEqual([200, 200]);
  await store.stop();
  expect(await statuses(first.url, ['read', 'read'], as('ann'))).toEqual([200, 429]);
  expect(await across()).toEqual([200, 200, 200, 200]);
  await store.start();
  await expect.poll(across).toEqual([200, 200, 200, 429]);
  // A store that is connected and silent.
  const client = await connectRedis(store.url);
  await client.call('CLIENT', 'PAUSE', 100_000);
  client.disconnect();
  expect(await across()).toEqual([200, 200, 200, 200]);
});

test('calls are capped for each principal and in all, and a cancelled one frees its place', async () => {
  let held = 0;
  await using ferry = await shelf(capacity({ maxCalls: 2, maxCallsPerPrincipal: 1 }), (next) =>
    wrap(next, {
      request(request, call) {
        if (request.params.get('name')?.string === 'hold') held++;
        return next.request(request, call);
      },
    }),
  );
  const controller = new AbortController();
  const hold = async (id: string): Promise<void> => {
    const before = held;
    callTool(ferry.url, 'hold', {}, { ...as(id), signal: controller.signal }).catch(() => {});
    await expect.poll(() => held).toBe(before + 1);
  };
  await hold('ann');
  expect(await statuses(ferry.url, ['read'], as('ann'))).toEqual([429]);
  await hold('bob');
  const refused = await post(ferry.url, 'tools/list');
  expect([refused.status, refused.headers.get('retry-after')]).toEqual([503, '1']);
  expect((await (await legacySession(ferry.url))(rpc('tools/list', {}))).status).toBe(503);
  for (const method of ['tasks/get', 'tasks/update']) {
    expect([429, 503]).not.toContain(await statusOf(ferry.url, method, { taskId: 'a' }, as('ann')));
  }
  controller.abort();
  await expect.poll(() => statuses(ferry.url, ['read'], as('ann'))).toEqual([200]);
});

test.each([
  ['by default, one principal has 10,000 calls open and leaves room for others', [], 429],
  ["a cap of one's own replaces the default", [capacity({ maxCalls: 30_000 })], 200],
])('%s', async (_name, chosen, status) => {
  let held = 0;
  const holding: Middleware = (next) =>
    wrap(next, {
      request(request, call) {
        if (request.params.get('name')?.string !== 'hold') return next.request(request, call);
        held++;
        return call.cancel.race(new Promise(() => {}));
      },
    });
  await using ferry = await shelf(...chosen, holding);
  for (let sessions = 1; sessions <= 10; sessions++) {
    const send = await legacySession(ferry.url);
    send(Array.from({ length: 1000 }, (_, id) => rpc('tools/call', { name: 'hold' }, id))).catch(() => {});
    await expect.poll(() => held).toBe(sessions * 1000);
  }
  expect(await statuses(ferry.url, ['read'])).toEqual([status]);
  expect(await statuses(ferry.url, ['read'], as('ann'))).toEqual([200]);
});

test('streams are capped apart from calls', async () => {
  await using ferry = await shelf(capacity({ maxStreams: 2, maxStreamsPerPrincipal: 1, maxCalls: 1 }));
  const filter = { toolsListChanged: true };
  const first = await listen(ferry.url, filter, as('ann'));
  await expect(listen(ferry.url, filter, as('ann'))).rejects.toThrow('429');
  using _second = await listen(ferry.url, filter, as('bob'));
  await expect(listen(ferry.url, filter)).rejects.toThrow('503');
  expect(await statuses(ferry.url, ['read'])).toEqual([200]);
  first[Symbol.dispose]();
  await vi.waitFor(async () => (await listen(ferry.url, filter))[Symbol.dispose](), { timeout: 60_000 });
});

test('load is shed while the event loop runs late, and no longer', async () => {
  await using ferry = await shelf(capacity({ maxLag: '20ms' }));
  const blocking = setInterval(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100), 1);
  try {
    await expect.poll(() => statuses(ferry.url, ['read'])).toEqual([503]);
  } finally {
    clearInterval(blocking);
  }
  await expect.poll(() => statuses(ferry.url, ['read'])).toEqual([200]);
});
