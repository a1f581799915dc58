/** Three replicas behind nginx, with mixed clients, through a rolling restart, a kill -9 and a restart of Redis. */
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { TestClient } from '../support/clients.js';
import { freePort, nginx } from '../support/nginx.js';
import { fixture, folder, type Listening, serve } from '../support/processes.js';
import { redis } from '../support/redis.js';
import { toolCall, WireSession } from '../support/session.js';
import { answer, callTool, type Fields, type RpcMessage } from '../support/wire.js';
import { ELICIT, journal, type Task, TaskClient } from './support.js';

const CALLS = 10_000;
/** Between the faults, so that each meets a deployment in full swing. */
const CALM = CALLS / 8;

/** Makes the call with this tag, and gives its text. Rejects with what the client was told. */
type Caller = (tag: string) => Promise<string | undefined>;

function textOf({ result, error, status }: RpcMessage & { status?: number }): string | undefined {
  if (!result) throw new Error(error?.message ?? `HTTP ${status} with no answer`);
  return result.content?.[0]?.text;
}

const plain =
  (url: string): Caller =>
  async (tag) =>
    textOf(await callTool(url, 'echo', { text: tag, tag }));

const parked =
  (url: string): Caller =>
  async (tag) => {
    const client = new TaskClient(url);
    const call = { name: 'ask', arguments: { ...ELICIT, tag } };
    const _meta = { 'io.modelcontextprotocol/clientCapabilities': { elicitation: {}, roots: {}, sampling: {} } };
    const first = await client.send('tools/call', { ...call, _meta });
    textOf(first);
    const [key = ''] = Object.keys(first.result?.inputRequests as Fields);
    const inputResponses = { [key]: { action: 'accept', content: { name: tag } } };
    const last = await client.send('tools/call', {
      ...call,
      _meta,
      inputResponses,
      requestState: first.result?.requestState,
    });
    return JSON.parse(textOf(last) ?? '').result.content.name;
  };

const task =
  (url: string): Caller =>
  async (tag) => {
    const client = new TaskClient(url);
    const first = await client.call('sleep', { ms: 400, tag });
    if (!first.result?.taskId) return textOf(first);
    return textOf((await client.settled(first.result.taskId as string)) as Task & RpcMessage);
  };

function legacy(url: string): Caller {
  let session: WireSession | undefined;
  return async (tag) => {
    session ??= await WireSession.open(url);
    const response = await session.post(toolCall(tag, 'echo', { text: tag, tag }));
    if (response.status === 404) session = undefined;
    return textOf(await answer(response));
  };
}

test(`${CALLS} calls each get their own result or an error, and none runs twice`, { timeout: 600_000 }, async () => {
  using files = folder();
  const ran = join(files.path, 'journal');
  await using store = await redis('--appendonly', 'yes');
  const ports = [await freePort(), await freePort(), await freePort()];
  const options = ['--store', store.url, '--task-after', '200ms', '--drain', '1m'];
  const start = (port: number): Promise<Listening> =>
    serve(['--port', `${port}`, ...options, '--', ...fixture('scripted', 'legacy', '--journal', ran)]);
  const replicas = await Promise.all(ports.map(start));
  // A drain would wait for the answers to asks that the faults made clients give up.
  using _replicas = {
    [Symbol.dispose]() {
      for (const replica of replicas) replica.process.kill('SIGKILL');
    },
  };
  await using balancer = await nginx(
    'location / { proxy_pass http://ferry; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_set_header Host $host; }',
    `upstream ferry { ${ports.map((port) => `server 127.0.0.1:${port} max_fails=0;`).join(' ')} keepalive 32; }`,
  );
  const url = `${balancer.origin}/mcp`;
  await using host = await TestClient.through('legacy', [url]);
  await using sdk = await TestClient.connect('modern-http', url, { capabilities: {} });
  const callers: [string, Caller][] = [
    ...[1, 2, 3, 4].map((): [string, Caller] => ['plain', plain(url)]),
    ...[1, 2, 3, 4].map((): [string, Caller] => ['task', task(url)]),
    ...[1, 2, 3].map((): [string, Caller] => ['legacy', legacy(url)]),
    ['parked', parked(url)],
    ['sdk', (tag) => sdk.call('echo', { text: tag, tag })],
    ['host', (tag) => host.call('sleep', { ms: 400, tag })],
  ];

  const outcomes: { kind: string; tag: string; phase: string; text?: string; error?: string }[] = [];
  let phase = 'rolling';
  let count = 0;
  let open = 0;
  let running = true;
  let paused = false;
  const working = callers.map(async ([kind, call]) => {
    while (running) {
      if (paused) await sleep(10);
      else {
        const tag = `${kind}-${count++}`;
        open++;
        const outcome = await call(tag).then(
          (text) => ({ text }),
          (error: Error) => ({ error: error.message }),
        );
        outcomes.push({ kind, tag, phase, ...outcome });
        open--;
        if ('error' in outcome) await sleep(50);
      }
    }
  });
  const calm = (): Promise<void> => expect.poll(() => count, { timeout: 200_000 }).toBeGreaterThan(count + CALM);
  /** No call spans two phases, so each error has one cause. */
  const enter = async (next: string): Promise<void> => {
    paused = true;
    await expect.poll(() => open).toBe(0);
    [phase, paused] = [next, false];
    await calm();
  };
  const replace = async (index: number, signal: NodeJS.Signals): Promise<void> => {
    replicas[index]?.process.kill(signal);
    await replicas[index]?.exited;
    replicas[index] = await start(ports[index] as number);
    await calm();
  };
  try {
    await calm();
    for (const index of [0, 1, 2]) await replace(index, 'SIGTERM');
    await enter('faults');
    await replace(1, 'SIGKILL');
    await store.stop();
    await calm();
    await store.start();
    await expect.poll(() => replicas.every(({ stderr }) => stderr.includes('The store is back'))).toBe(true);
    await calm();
    await enter('healed');
    for (const [kind] of callers)
      await expect
        .poll(() => outcomes.some((one) => one.kind === kind && one.phase === 'healed' && one.text))
        .toBe(true);
  } finally {
    running = false;
  }
  await Promise.all(working);

  const errors = outcomes.filter(({ error }) => error !== undefined);
  const tags = journal(ran);
  const runs = new Set(tags);
  console.info(`${count} calls, of which ${errors.length} got an error`);
  expect(outcomes.length).toBeGreaterThanOrEqual(CALLS);
  expect(outcomes.filter(({ tag, text, error }) => error === undefined && (text !== tag || !runs.has(tag)))).toEqual(
    [],
  );
  expect(errors.filter(({ error }) => /timed out/i.test(error ?? ''))).toEqual([]);
  expect(runs.size).toBe(tags.length);
  // A legacy session ends with its replica, whenever its client next notices.
  expect(errors.filter(({ kind, phase }) => phase !== 'faults' && kind !== 'legacy')).toEqual([]);
});
