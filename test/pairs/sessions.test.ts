/** The bridge as a client of legacy remotes that restart, cut streams and cut corners. */
import { setTimeout as sleep } from 'node:timers/promises';
import { fromUrl } from 'mcp-ferry';
import { describe, expect, test } from 'vitest';
import { TestClient } from '../support/clients.js';
import { answer, callTool, post } from '../support/wire.js';
import { DONE, Mock, type Reply, type Script } from './mock.js';
import { bridge } from './support.js';

async function setUp(script?: Script, binding: 'legacy-http' | 'modern-http' = 'legacy-http') {
  const mock = await new Mock('legacy', script).listen();
  const ferry = await bridge(fromUrl(mock.url));
  const client = await TestClient.connect(binding, ferry.url);
  const close = async (): Promise<void> => {
    for (const part of [client, ferry, mock]) await part[Symbol.asyncDispose]();
  };
  return { mock, ferry, client, [Symbol.asyncDispose]: close };
}

describe.each(['legacy-http', 'modern-http'] as const)('for a %s client', (binding) => {
  test('a session that the server forgot is made again, with its subscriptions and level, and calls run once', async () => {
    await using rig = await setUp(undefined, binding);
    const { mock, client } = rig;
    await client.watch('test://a');
    await client.setLevel('error');
    await client.call('first');
    mock.sessions.clear();
    expect(await Promise.all(['a', 'b', 'c'].map((name) => client.call(name)))).toEqual(['done', 'done', 'done']);
    const served = mock.seen.filter(({ headers }) => mock.sessions.has(headers['mcp-session-id']));
    const methods = served.flatMap(({ method }) => (method && method !== 'tools/list' ? method : []));
    expect(methods[0]).toBe('notifications/initialized');
    expect(methods.slice(1, 3).sort()).toEqual(['logging/setLevel', 'resources/subscribe']);
    expect(methods.slice(3)).toEqual(['tools/call', 'tools/call', 'tools/call']);
    expect(new Set(served.map(({ headers }) => headers['mcp-protocol-version']))).toEqual(new Set(['2025-11-25']));
  });

  test('a subscription or level that fails to be restored is tried again', async () => {
    await using rig = await setUp(undefined, binding);
    const { mock, client } = rig;
    await client.watch('test://a');
    await client.setLevel('error');
    const tries = new Map([
      ['resources/subscribe', 0],
      ['logging/setLevel', 0],
    ]);
    mock.script = ({ method = '', headers }, reply) => {
      const count = tries.get(method);
      if (count === undefined || !mock.sessions.has(headers['mcp-session-id'])) return false;
      return tries.set(method, count + 1) && count === 0 && reply.status(503);
    };
    mock.sessions.clear();
    await expect.poll(() => client.call('any').then(() => [...tries.values()])).toEqual([2, 2]);
  });

  test('a list that differs after a restart is announced', async () => {
    await using rig = await setUp(undefined, binding);
    await rig.client.watch();
    await rig.client.tools();
    rig.mock.tools = [{ name: 'new', inputSchema: { type: 'object' } }];
    rig.mock.sessions.clear();
    await rig.client.call('any');
    await expect.poll(() => rig.client.changes).toEqual(['tools']);
  });
});

test.each<[string, (reply: Reply) => unknown]>([
  ['a stream that ends with no answer', (reply) => reply.write(':\n\n').end()],
  ['a connection that is reset', (reply) => reply.raw.destroy()],
  ['HTTP 500', (reply) => reply.status(500)],
])('%s fails the call, which is not sent again', async (_name, misbehave) => {
  await using rig = await setUp(({ params }, reply) => params?.name === 'doomed' && misbehave(reply));
  await expect(rig.client.call('doomed')).rejects.toMatchObject({ data: { mayHaveRun: true } });
  expect(rig.mock.all('tools/call')).toHaveLength(1);
  expect(await rig.client.call('next')).toBe('done');
});

test('a stream that is cut after an event id is resumed, with growing waits while it brings nothing', async () => {
  let id: unknown;
  const times: number[] = [];
  await using rig = await setUp((seen, reply) => {
    id = seen.method === 'tools/call' ? seen.id : id;
    if (seen.method === 'tools/call') return reply.write('id: e1\ndata:\n\n').end();
    if (seen.headers['last-event-id'] !== 'e1') return false;
    return times.push(performance.now()) < 5 ? reply.write('').end() : reply.event({ id, result: DONE });
  });
  expect(await rig.client.call('slow')).toBe('done');
  expect(rig.mock.all('tools/call')).toHaveLength(1);
  // A lower bound, which load cannot break.
  expect((times[4] as number) - (times[3] as number)).toBeGreaterThan(500);
});

test('a GET that is answered by an empty stream, again and again, is not hammered', async () => {
  const start = performance.now();
  await using rig = await setUp(({ verb }, reply) => verb === 'GET' && reply.write('retry: 0\n\n').end());
  await expect.poll(() => rig.mock.all('GET').length).toBeGreaterThanOrEqual(5);
  expect(performance.now() - start).toBeGreaterThan(700);
});

test('a call that comes while the server is restarting waits for it', async () => {
  await using rig = await setUp();
  const { mock, client } = rig;
  const { port } = mock;
  await client.call('first');
  await mock[Symbol.asyncDispose]();
  mock.sessions.clear();
  // Lets the bridge see its idle connections close: a call that is written to one may have run.
  await sleep(50);
  const call = client.call('second');
  await sleep(200);
  await mock.listen(port);
  expect(await call).toBe('done');
});

test('connect deletes its session on the way out', async () => {
  await using mock = await new Mock('legacy').listen();
  const client = await TestClient.through('legacy', [mock.url]);
  await client.call('any');
  await client[Symbol.asyncDispose]();
  await expect
    .poll(() => mock.all('DELETE').map(({ headers }) => headers['mcp-session-id']))
    .toEqual([...mock.sessions]);
});

test('an ask during a list is refused, since only calls, prompts and reads take input', async () => {
  let list: Reply | undefined;
  await using mock = await new Mock('legacy', ({ method, error }, reply) => {
    if (error) return reply.status(202) && list?.event({ error }).end();
    if (method !== 'resources/list') return false;
    list = reply;
    return reply.event({ id: 'ask', method: 'roots/list' });
  }).listen();
  await using ferry = await bridge(fromUrl(mock.url));
  const _meta = { 'io.modelcontextprotocol/clientCapabilities': { roots: {} } };
  expect((await answer(post(ferry.url, 'resources/list', { _meta }))).error?.message).toMatch(/takes no input/);
});

test('an HTTP+SSE endpoint on another origin is not used', async () => {
  await using other = await new Mock('legacy').listen();
  await using mock = await new Mock('legacy', ({ verb }, reply) =>
    verb === 'GET' ? reply.write(`event: endpoint\ndata: ${other.url}\n\n`) : reply.status(405),
  ).listen();
  await using ferry = await bridge(fromUrl(mock.url));
  expect((await callTool(ferry.url, 'any')).error?.message).toMatch(/another origin/);
  expect(other.seen).toEqual([]);
});

test.each([401, 403, 500])('HTTP %i says nothing of the era', async (status) => {
  await using mock = await new Mock('modern', (_seen, reply) => reply.status(status)).listen();
  await using ferry = await bridge(fromUrl(mock.url));
  expect((await callTool(ferry.url, 'any')).error).toBeDefined();
  expect(mock.all('initialize')).toEqual([]);
  mock.script = () => false;
  expect((await callTool(ferry.url, 'any')).result).toMatchObject(DONE);
});
