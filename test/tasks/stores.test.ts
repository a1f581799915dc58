/** One suite for both stores. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { fixture, folder, type Listening, serve } from '../support/processes.js';
import { type RedisServer, redis } from '../support/redis.js';
import { answer, callTool, messages, post } from '../support/wire.js';
import { DECLARED, ELICIT, EXTENSION, journal, TaskClient } from './support.js';

const TOKENS = { ann: 'a'.repeat(32), bob: 'b'.repeat(32) };
const as = (who: keyof typeof TOKENS, { url }: Listening): TaskClient =>
  new TaskClient(url, { authorization: `Bearer ${TOKENS[who]}` });

describe.each(['folder', 'redis'])('with a %s as the store', (kind) => {
  const files = folder();
  const ran = join(files.path, 'journal');
  const tokens = join(files.path, 'tokens');
  let store: RedisServer | undefined;
  let ferry: Listening;
  let ann: TaskClient;
  const start = (args: string[] = [], server = fixture('scripted', 'legacy', '--journal', ran)): Promise<Listening> =>
    serve([
      '--task-after',
      '100ms',
      '--store',
      store?.url ?? files.path,
      '--tokens-file',
      tokens,
      ...args,
      '--',
      ...server,
    ]);

  beforeAll(async () => {
    writeFileSync(tokens, `ann ${TOKENS.ann}\nbob ${TOKENS.bob}\n`);
    if (kind === 'redis') store = await redis();
    ferry = await start();
    ann = as('ann', ferry);
  });
  afterAll(async () => {
    await ferry[Symbol.asyncDispose]();
    await store?.[Symbol.asyncDispose]();
    files[Symbol.dispose]();
  });

  test('a slow call becomes a task, whose progress is its status message, and runs once', async () => {
    expect((await ann.send('server/discover')).result?.capabilities).toMatchObject({ extensions: { [EXTENSION]: {} } });
    const taskId = await ann.start('sleep', { steps: 1, tag: 'héllo' });
    await expect.poll(() => ann.get(taskId)).toMatchObject({ status: 'working', statusMessage: 'héllo' });
    await ann.release();
    expect(await ann.settled(taskId)).toMatchObject({ status: 'completed', result: { content: [{ text: 'héllo' }] } });
    expect(journal(ran).filter((tag) => tag === 'héllo')).toHaveLength(1);
  });

  test('a client without the extension waits for its result, and cannot ask for tasks', async () => {
    const headers = { authorization: `Bearer ${TOKENS.ann}` };
    expect((await callTool(ferry.url, 'sleep', { ms: 400 }, { headers })).result?.content?.[0]?.text).toBe('slept');
    const refusals = [
      post(ferry.url, 'tasks/get', { taskId: 'x' }, { headers }),
      post(ferry.url, 'subscriptions/listen', { notifications: { taskIds: ['x'] } }, { headers }),
    ];
    for (const refusal of refusals)
      expect(await answer(refusal)).toMatchObject({ status: 400, error: { code: -32021 } });
  });

  test("a task is its principal's alone, and cancelling it stops the call", async () => {
    const taskId = await ann.start('sleep', { tag: 'mine' });
    const { error } = await ann.send('tasks/get', { taskId: '../tokens' });
    expect(error?.code).toBe(-32602);
    for (const method of ['tasks/get', 'tasks/update', 'tasks/cancel'])
      expect((await as('bob', ferry).send(method, { taskId, inputResponses: {} })).error).toEqual(error);
    expect((await ann.get(taskId)).status).toBe('working');
    expect((await ann.send('tasks/cancel', { taskId })).result).toEqual({ resultType: 'complete' });
    expect((await ann.get(taskId)).status).toBe('cancelled');
    expect((await as('bob', ferry).send('tasks/get', { taskId })).error).toEqual(error);
    expect(await ann.finish('state')).toContain('"mine"');
  });

  test('a listener hears a task end, beside the rest of its filter', async () => {
    const taskId = await ann.start('sleep', { tag: 'heard' });
    const notifications = { taskIds: [taskId, 'unknown'], toolsListChanged: true };
    const stream = messages(await ann.post('subscriptions/listen', { notifications }));
    const next = async () => (await stream.next()).value;
    expect((await next()).params.notifications).toEqual({ toolsListChanged: true, taskIds: [taskId] });
    expect(await next()).toMatchObject({ method: 'notifications/tasks', params: { taskId, status: 'working' } });
    await ann.release();
    expect((await next()).params).toMatchObject({ status: 'completed', result: { content: [{ text: 'heard' }] } });
    await ann.finish('change', { what: 'tools' });
    expect((await next()).method).toBe('notifications/tools/list_changed');
    await stream.return(undefined);
  });

  test('an ask becomes input_required, and may be answered in parts', async () => {
    await using own = await start([], fixture('jobs', 'legacy'));
    const client = as('ann', own);
    const taskId = await client.start('multi_input');
    await expect.poll(async () => Object.keys((await client.get(taskId)).inputRequests ?? {})).toHaveLength(2);
    for (const key of Object.keys((await client.get(taskId)).inputRequests ?? {})) {
      expect((await client.get(taskId)).status).toBe('input_required');
      const inputResponses = { [key]: { action: 'accept', content: { name: key } }, stray: {} };
      await client.send('tasks/update', { taskId, inputResponses });
    }
    expect(await client.text(taskId)).toBe('input-1,input-2');
  });

  test('a call that asks at once is answered in the ordinary way', async () => {
    await using own = await start(['--task-after', '1m', '--drain', '1ms']);
    expect((await as('ann', own).call('ask', ELICIT)).result?.resultType).toBe('input_required');
  });

  test('after kill -9, a result is still there, and a running task has failed and is not run again', async () => {
    await using doomed = await start();
    const client = as('ann', doomed);
    const done = await client.start('sleep', { tag: 'done' });
    await client.release();
    const result = await client.settled(done);
    const cut = await client.start('sleep', { tag: 'cut' });
    await expect.poll(() => journal(ran)).toContain('cut');
    // Another process on the same store leaves it alone.
    expect((await ann.get(cut)).status).toBe('working');
    doomed.process.kill('SIGKILL');
    await doomed.exited;
    await using restarted = await start();
    expect(await as('ann', restarted).get(done)).toEqual(result);
    const lost = await as('ann', restarted).settled(cut);
    expect(lost).toMatchObject({ status: 'failed', error: { data: { mayHaveRun: true } } });
    expect(lost.statusMessage).toContain('ended before');
    expect(await ann.get(cut)).toEqual(lost);
    expect(journal(ran).filter((tag) => tag === 'cut')).toHaveLength(1);
  });

  test('a shutdown waits for tasks, and fails those that outlast it', async () => {
    await using leaving = await start(['--drain', '3s']);
    const client = as('ann', leaving);
    const endless = await client.start('sleep', { tag: 'endless' });
    await expect.poll(() => journal(ran)).toContain('endless');
    const brief = await client.start('sleep', { ms: 1200, tag: 'brief' });
    await leaving[Symbol.asyncDispose]();
    expect(await leaving.exited).toBe(0);
    expect(await ann.text(brief)).toBe('brief');
    expect(await ann.get(endless)).toMatchObject({
      status: 'failed',
      statusMessage: expect.stringContaining('shut down'),
    });
  });

  test('a task that outlives its time is stopped, and then forgotten', async () => {
    await using own = await start(['--task-ttl', '1s']);
    const client = as('ann', own);
    const taskId = await client.start('sleep', { tag: 'late' });
    await expect.poll(async () => (await client.send('tasks/get', { taskId })).error?.code).toBe(-32602);
    expect(await client.finish('state')).toContain('"late"');
  });

  test("a server's own tasks get ids that are bound to their principal, though it is shared", async () => {
    await using own = await start(['--isolate', 'shared', '--task-after', 'never'], fixture('jobs', 'modern'));
    const client = as('ann', own);
    const taskId = await client.start('slow_compute', { seconds: 0 });
    for (const id of [taskId, '1'])
      expect((await as('bob', own).send('tasks/get', { taskId: id })).error?.code).toBe(-32602);
    const stream = messages(
      await client.post('subscriptions/listen', { notifications: { taskIds: [taskId] }, _meta: DECLARED }),
    );
    for await (const { params } of stream) if (params?.status === 'completed') break;
    expect(await client.get(taskId)).toMatchObject({ taskId, result: { content: [{ text: 'Computed' }] } });
  });
});
