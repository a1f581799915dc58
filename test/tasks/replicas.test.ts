import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'iovalkey';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { freePort } from '../support/nginx.js';
import { type Env, fixture, folder, type Listening, serve } from '../support/processes.js';
import { begin, callBody, callHeaders, replyTo } from '../support/raw.js';
import { type RedisServer, redis } from '../support/redis.js';
import { toolCall, WireSession } from '../support/session.js';
import { answer, type Fields, messages, type RpcMessage } from '../support/wire.js';
import { DECLARED, ELICIT, TaskClient } from './support.js';

const ANN = { authorization: `Bearer ${'a'.repeat(32)}` };
const BOB = { authorization: `Bearer ${'b'.repeat(32)}` };
const files = folder();
const tokens = join(files.path, 'tokens');
let store: RedisServer;
let one: Listening;
let two: Listening;

function start(args: string[] = [], env?: Env, target = ['--', ...fixture('scripted', 'legacy')]): Promise<Listening> {
  return serve(['--store', store.url, '--tokens-file', tokens, '--drain', '1s', ...args, ...target], env);
}

const ann = ({ url }: Listening): TaskClient => new TaskClient(url, ANN);
const via = ({ url }: Listening, session: WireSession, more = {}): WireSession =>
  new WireSession(url, { ...session.headers, ...more });

/** The params of the retry that declines what an `ask` call asked. */
function declining({ result }: RpcMessage): Fields {
  const inputResponses = { [Object.keys(result?.inputRequests as Fields)[0] as string]: { action: 'decline' } };
  return { name: 'ask', arguments: ELICIT, requestState: result?.requestState, inputResponses };
}

/** Acknowledged when this resolves. Gives the URIs that it hears of, in order. */
async function listen(
  replica: Listening,
  headers: typeof ANN,
  signal: AbortSignal,
  uris = ['a:1', 'a:2'],
): Promise<unknown[]> {
  const notifications = { resourceSubscriptions: uris };
  const stream = messages(
    await new TaskClient(replica.url, headers).post('subscriptions/listen', { notifications }, signal),
  );
  await stream.next();
  const heard: unknown[] = [];
  const hear = async (): Promise<void> => {
    for await (const { params } of stream) heard.push(params?.uri);
  };
  hear().catch(() => {});
  return heard;
}

beforeAll(async () => {
  writeFileSync(tokens, `ann ${'a'.repeat(32)}\nbob ${'b'.repeat(32)}\n`);
  store = await redis();
  [one, two] = await Promise.all([start(), start()]);
});
afterAll(async () => {
  await Promise.all([one, two].map((replica) => replica[Symbol.asyncDispose]()));
  await store[Symbol.asyncDispose]();
  files[Symbol.dispose]();
});

test('a session works through another replica, for its own principal alone, in large messages too', async () => {
  const session = await WireSession.open(one.url, '2025-11-25', {}, ANN);
  const other = via(two, session);
  expect(await other.call('pid')).toBe(await session.call('pid'));
  const text = 'é世'.repeat(8e6);
  expect((await other.call('echo', { text })) === text).toBe(true);
  expect((await via(two, session, BOB).post(toolCall(1, 'pid'))).status).toBe(404);
  expect((await via(two, session, { authorization: 'Bearer wrong' }).post(toolCall(1, 'pid'))).status).toBe(401);
  const fromPage = await other.post(toolCall(1, 'pid'), { origin: 'http://localhost:1' });
  expect(fromPage.headers.get('access-control-allow-origin')).toBe('http://localhost:1');
  const stream = messages(await other.get());
  await session.call('change', { what: 'tools' });
  expect((await stream.next()).value.method).toBe('notifications/tools/list_changed');
  expect((await other.delete()).status).toBe(200);
  expect((await stream.next()).done).toBe(true);
  expect((await session.post(toolCall(1, 'pid'))).status).toBe(404);
});

test('a call that arrives late in a shutdown, and then asks, can still be answered', async () => {
  await using leaving = await start(['--drain', '1m']);
  const decline = (asked: RpcMessage, _meta: Fields): Promise<RpcMessage> =>
    ann(two).send('tools/call', { ...declining(asked), _meta });
  // Other capabilities than the first call's, for a child of its own.
  const _meta: Fields = { 'io.modelcontextprotocol/clientCapabilities': { elicitation: {}, sampling: {} } };
  const pid = Number((await ann(leaving).send('tools/call', { name: 'pid', _meta })).result?.content?.[0]?.text);
  const late = begin(leaving.url, {
    ...callHeaders('ask'),
    ...ANN,
    accept: 'application/json',
    expect: '100-continue',
  });
  await once(late, 'continue');
  const first = await ann(leaving).call('ask', ELICIT);
  const listening = await ann(leaving).post('subscriptions/listen', { notifications: { toolsListChanged: true } });
  leaving.process.kill('SIGTERM');
  // The drain has begun when subscriptions end.
  await listening.text();
  process.kill(pid, 'SIGSTOP');
  const second = replyTo(late.end(callBody('ask', JSON.stringify(ELICIT), '1', _meta)));
  expect((await decline(first, DECLARED)).result?.resultType).toBe('complete');
  await sleep(200);
  process.kill(pid, 'SIGCONT');
  expect((await decline(JSON.parse((await second).body), _meta)).result?.resultType).toBe('complete');
});

test('a parked call is resumed through another replica', async () => {
  const retry = declining(await ann(one).call('ask', ELICIT));
  expect((await new TaskClient(two.url, BOB).send('tools/call', retry)).error?.code).toBe(-32602);
  expect((await ann(two).send('tools/call', retry)).result?.content?.[0]?.text).toContain('decline');
});

test('what a replica makes before it has joined the others can be reached through them', async () => {
  const port = await freePort();
  const url = `http://127.0.0.1:${port}/mcp`;
  const [, slowStore] = fixture('slow-store');
  const starting = start(['--port', `${port}`], { NODE_OPTIONS: `--import=${slowStore}` });
  try {
    await expect.poll(() => fetch(url).then(Boolean, () => false)).toBe(true);
    const resumed = async (): Promise<string | undefined> => {
      const retry = declining(await new TaskClient(url, ANN).call('ask', ELICIT));
      return (await ann(two).send('tools/call', retry)).result?.content?.[0]?.text;
    };
    const inSession = async (): Promise<number> => {
      const session = await WireSession.open(url, '2025-11-25', {}, ANN);
      return (await via(two, session).post(toolCall(1, 'echo', { text: 'x' }))).status;
    };
    expect(await Promise.all([resumed(), inSession()])).toEqual([expect.stringContaining('decline'), 200]);
  } finally {
    await (await starting)[Symbol.asyncDispose]();
  }
});

test('a running task is read, answered, heard and cancelled through another replica', async () => {
  await using owner = await start(['--task-after', '100ms'], {}, ['--', ...fixture('jobs', 'legacy')]);
  const taskId = await ann(owner).start('confirm_delete');
  const stream = messages(await ann(two).post('subscriptions/listen', { notifications: { taskIds: [taskId] } }));
  const [key = ''] = Object.keys((await ann(one).settled(taskId)).inputRequests ?? {});
  await ann(two).send('tasks/update', {
    taskId,
    inputResponses: { [key]: { action: 'accept', content: { name: 'ann' } } },
  });
  for await (const { params } of stream) if (params?.status === 'completed') break;
  expect(await ann(one).text(taskId)).toBe('Deleted by ann');
  const endless = await ann(owner).start('slow_compute', { seconds: 600 });
  await ann(two).send('tasks/cancel', { taskId: endless });
  expect((await ann(owner).get(endless)).status).toBe('cancelled');
});

test("a change on one replica reaches its principal's listeners on every replica, once", async () => {
  const stop = new AbortController();
  const [near, far, stranger] = await Promise.all([
    listen(one, ANN, stop.signal),
    listen(two, ANN, stop.signal),
    listen(two, BOB, stop.signal),
  ]);
  await ann(one).call('change', { what: 'a:1' });
  await expect.poll(() => far).toContain('a:1');
  await ann(two).call('change', { what: 'a:2' });
  await expect.poll(() => [near, far, stranger]).toEqual([['a:1', 'a:2'], ['a:1', 'a:2'], []]);
  stop.abort();
  await expect.poll(async () => JSON.parse((await ann(one).finish('state')) ?? '').subscribed).toEqual([]);
});

test("another replica's change before the acknowledgment follows it", async () => {
  const stop = new AbortController();
  // It changes as soon as it is subscribed to, so once on each replica.
  const heard = await listen(one, ANN, stop.signal, ['test://eager']);
  await expect.poll(() => heard).toEqual(['test://eager', 'test://eager']);
  stop.abort();
});

test("a remote server's change is not repeated by each replica", async () => {
  await using remote = await serve(['--', ...fixture('scripted', 'modern')]);
  const apart = ['--store', `${store.url}/1`];
  await using left = await start(apart, {}, [remote.url]);
  await using right = await start(apart, {}, [remote.url]);
  const stop = new AbortController();
  const heard = await listen(left, ANN, stop.signal);
  for (const what of ['a:1', 'a:2']) {
    await ann(right).call('change', { what });
    await expect.poll(() => heard).toContain(what);
  }
  expect(heard).toEqual(['a:1', 'a:2']);
  stop.abort();
});

test('plain calls make no trip to the store, and forwarded ones cross it encrypted', async () => {
  const client = new Redis(store.url);
  const monitor = await client.monitor();
  const commands: string[][] = [];
  monitor.on('monitor', (_time, args: string[]) => commands.push(args));
  const session = await WireSession.open(one.url, '2025-11-25', {}, ANN);
  commands.length = 0;
  for (let count = 0; count < 20; count++) expect(await ann(two).finish('echo', { text: 'x' })).toBe('x');
  await client.echo('marker');
  await expect.poll(() => commands).toContainEqual(['echo', 'marker']);
  const heartbeat = /^(?:pexpire|srandmember|mget|pubsub|ping|eval|exists|srem|echo)$/i;
  expect(commands.filter(([name = '']) => !heartbeat.test(name))).toEqual([]);
  await via(two, session).call('echo', { text: 'hunter2' });
  await expect.poll(() => commands.filter(([name]) => name === 'publish')).toHaveLength(2);
  expect(JSON.stringify(commands)).not.toMatch(/hunter2|a{32}/);
  monitor.disconnect();
  client.disconnect();
});

test('a replica with another secret is refused', async () => {
  await using outsider = await start([], { MCP_FERRY_REPLICA_SECRET: 'another' });
  await using session = await WireSession.open(one.url, '2025-11-25', {}, ANN);
  const { status, error } = await answer(via(outsider, session).post(toolCall(1, 'pid')));
  expect([status, error?.message]).toEqual([503, expect.stringContaining('MCP_FERRY_REPLICA_SECRET')]);
});

test.each(['SIGKILL', 'SIGSTOP'] as const)(
  'after %s, calls in flight and tasks fail, and sessions get 404',
  async (signal) => {
    await using doomed = await start(['--task-after', '100ms']);
    const session = via(one, await WireSession.open(doomed.url, '2025-11-25', {}, ANN));
    const taskId = await ann(doomed).start('sleep');
    const inFlight = await session.post(toolCall(7, 'sleep', { steps: 1 }, 'p'));
    doomed.process.kill(signal);
    try {
      expect(await answer(inFlight)).toMatchObject({ id: 7, error: { data: { mayHaveRun: true } } });
      expect((await session.post(toolCall(1, 'pid'))).status).toBe(404);
      expect((await ann(two).get(taskId)).status).toBe('failed');
    } finally {
      doomed.process.kill('SIGCONT');
    }
    // One that only stood still comes back, and keeps to what the client was told.
    if (signal === 'SIGSTOP')
      await expect
        .poll(() =>
          ann(doomed)
            .get(taskId)
            .then(({ status }) => status),
        )
        .toBe('failed');
  },
);

test('while the store is down, plain calls go on and the rest get 503; tasks and sessions outlive it', async () => {
  await using owner = await start(['--task-after', '100ms', '--rate-limit', '1000/m']);
  const session = via(one, await WireSession.open(owner.url, '2025-11-25', {}, ANN));
  const taskId = await ann(owner).start('sleep', { tag: 'survivor' });
  await store.stop();
  expect((await ann(owner).call('sleep', { ms: 400 })).result?.content?.[0]?.text).toBe('slept');
  await expect.poll(async () => (await ann(one).send('tasks/get', { taskId })).status).toBe(503);
  expect((await session.post(toolCall(1, 'pid'))).status).toBe(503);
  await ann(owner).release();
  await store.start();
  await expect.poll(() => ann(two).text(taskId)).toBe('survivor');
  await expect.poll(() => session.call('echo', { text: 'back' })).toBe('back');
  await owner[Symbol.asyncDispose]();
  expect(await ann(two).text(taskId)).toBe('survivor');
});
