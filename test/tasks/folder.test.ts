/** What is particular to a folder as the store. */
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Failure, fromCommand, type Middleware, serveHttp, stderrLog, wrap } from 'mcp-ferry';
import { expect, test } from 'vitest';
import { fixture, folder, run, serve } from '../support/processes.js';
import { TaskClient } from './support.js';

const SERVER = fixture('scripted', 'modern');
const start = (...args: string[]) => serve(['--task-after', '100ms', ...args, '--', ...SERVER]);

test("fast calls touch no file; a task's file is its owner's alone, versioned, and holds no arguments", async () => {
  using state = folder();
  const env = { XDG_STATE_HOME: state.path };
  const tasks = join(state.path, 'mcp-ferry', 'tasks');
  await using fast = await serve(['--', ...SERVER], env);
  expect((await new TaskClient(fast.url).call('echo', { text: 'x' })).result?.resultType).toBe('complete');
  expect(existsSync(tasks)).toBe(false);
  await using ferry = await serve(['--task-after', '100ms', '--drain', '1ms', '--', ...SERVER], env);
  const client = new TaskClient(ferry.url);
  const taskId = await client.start('sleep', { password: 'hunter2' });
  const path = join(tasks, `${taskId}.json`);
  expect([statSync(tasks).mode & 0o777, statSync(path).mode & 0o777]).toEqual([0o700, 0o600]);
  const stored = readFileSync(path, 'utf8');
  expect(JSON.parse(stored)).toMatchObject({ version: 1, task: { status: 'working' } });
  expect(stored).not.toContain('hunter2');
  await client.send('tasks/cancel', { taskId });
  writeFileSync(path, stored.replace('"version":1', '"version":2'));
  await expect(client.get(taskId)).rejects.toThrow('format 2');
  writeFileSync(path, stored.slice(0, -9));
  await expect(client.get(taskId)).rejects.toThrow('damaged');
});

test('a full store leaves a call on its connection; expired files make room, and other files stay', async () => {
  using files = folder();
  const tasks = join(files.path, 'tasks');
  mkdirSync(tasks);
  writeFileSync(join(tasks, 'notes.json'), '{"version":1,"expiresAt":1,"ended":true,}');
  writeFileSync(join(tasks, `${'0'.repeat(12)}.${'0'.repeat(36)}.json`), '{"version":1,"expiresAt":1,"ended":true,}');
  await using ferry = await start('--store', files.path, '--store-size', '8KiB', '--drain', '1ms');
  const client = new TaskClient(ferry.url);
  const first = await client.start('sleep', { tag: 'first' });
  const second = client.call('sleep', { tag: 'second' });
  await ferry.printed(/stays on its connection.*--store-size/);
  await client.release();
  expect((await second).result).toMatchObject({ resultType: 'complete', content: [{ text: 'second' }] });
  expect(await client.text(first)).toBe('first');
  expect(
    readdirSync(tasks)
      .filter((name) => name.endsWith('.json'))
      .sort(),
  ).toEqual([`${first}.json`, 'notes.json']);
});

test('a result that the disk refuses is served from memory, reported, and stored later', async () => {
  using files = folder();
  const tasks = join(files.path, 'tasks');
  await using ferry = await start('--store', files.path);
  const client = new TaskClient(ferry.url);
  const taskId = await client.start('sleep', { tag: 'kept' });
  renameSync(tasks, `${tasks}-away`);
  writeFileSync(tasks, 'no folder');
  await client.release();
  expect(await client.text(taskId)).toBe('kept');
  await ferry.printed(/only in memory.*ENOTDIR/);
  rmSync(tasks);
  await expect.poll(() => readFileSync(join(tasks, `${taskId}.json`), 'utf8')).toContain('"completed"');
});

test('middleware decides before a call becomes a task, and sees its real result', async () => {
  using files = folder();
  const seen: unknown[] = [];
  const slowGuard: Middleware = (next) =>
    wrap(next, {
      async request(request, call) {
        if (request.params.get('name')?.string === 'crash') {
          await sleep(300);
          throw new Failure('forbidden', 'Not that one');
        }
        const response = await next.request(request, call);
        if (request.params.get('name')?.string === 'sleep') seen.push(response.result?.get('content')?.value);
        return response;
      },
    });
  const options = {
    port: 0,
    taskAfter: 20,
    store: files.path,
    middleware: [slowGuard],
    log: stderrLog({ level: 'silent' }),
  };
  await using server = await serveHttp(fromCommand(SERVER[0] as string, SERVER.slice(1)), options);
  const client = new TaskClient(server.url);
  expect((await client.call('crash')).status).toBe(403);
  const taskId = await client.start('sleep');
  await client.release();
  expect(await client.text(taskId)).toBe('slept');
  expect(seen).toEqual([[{ type: 'text', text: 'slept' }]]);
});

test.each([
  ['--store', 'postgres://user:hunter2@localhost/db'],
  ['--store', 'redis://user:hunter2@[bad'],
  ['--task-after', '20'],
  ['--task-ttl', '30d'],
])('%s %s is wrong usage', async (option, value) => {
  const { status, stderr } = await run(['serve', '--port', '0', option, value, '--', ...SERVER]);
  expect(status).toBe(2);
  expect(stderr).toContain(option);
  expect(stderr).not.toContain('hunter2');
});
