/** `--config`, with real children. */
// biome-ignore-all lint/suspicious/noTemplateCurlyInString: config files hold variables in this form
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { CallToolResultSchema, ResultSchema } from '@modelcontextprotocol/sdk/types.js';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { TestClient } from '../support/clients.js';
import { freePort } from '../support/nginx.js';
import { FERRY, fixture, type Listening, Running, reference, run, serve } from '../support/processes.js';
import { answer, callTool, post } from '../support/wire.js';
import { at, CLIENTS, entry, files, isRunning, readiness } from './support.js';

const scratch = files();
afterAll(() => scratch[Symbol.dispose]());
const ferry = { patience: '100s' };

describe('servers of both eras beside broken entries', () => {
  let gateway: Listening;
  const mcpServers = {
    old: entry(fixture('sdk-server', 'legacy-stdio')),
    new: entry(fixture('sdk-server', 'modern-stdio')),
    plain: entry(fixture('scripted', 'legacy'), { env: { OWN: '${FOR_PLAIN}' }, callerEnv: ['MINE'] }),
    unset: { command: 'node', args: ['${NOT_SET}'] },
    absent: { command: 'no-such-command-anywhere' },
  };
  const policy = { rules: [{ effect: 'deny', server: 'new', tool: 'large' }] };
  beforeAll(async () => {
    const mapping = ['--env-from-header', 'MINE=X-Mine', '--env-from-header', 'THEIRS=X-Theirs'];
    const file = scratch.write('many.json', { mcpServers, ferry: { ...ferry, policy } });
    gateway = await serve(['--config', file, ...mapping], { FOR_PLAIN: 'p', FOR_OTHER: 'secret' });
  });
  afterAll(() => gateway[Symbol.asyncDispose]());
  const headers = { 'x-mine': 'm', 'x-theirs': 't' };

  test('the status of a broken entry says why', async () => {
    const { ready, servers } = await readiness(gateway.url);
    expect(ready).toBe(true);
    expect(servers.unset?.reason).toMatch(
      /^many\.json:\d+: mcpServers\.unset\.args\.0: The variable NOT_SET is not set$/,
    );
    expect(servers.absent?.ready).toBe(false);
    expect(gateway.stderr).toContain('command not found: no-such-command-anywhere');
    expect((await callTool(at(gateway.url, 'unset'), 'x', {}, { headers })).error?.message).toContain('NOT_SET');
  });

  test("a child gets the base variables and its own, and no one else's", async () => {
    const { result } = await callTool(gateway.url, 'plain__env', {}, { headers });
    const env = JSON.parse(result?.content?.[0]?.text as string);
    expect(env).toMatchObject({ OWN: 'p', MINE: 'm', PATH: process.env.PATH });
    expect(Object.keys(env).filter((name) => /^(FOR_|THEIRS)/.test(name))).toEqual([]);
  });

  test.each(CLIENTS)(
    'a %s client is asked by servers of both eras, and is held to policy on both paths',
    async (binding) => {
      await using client = await TestClient.connect(binding, gateway.url, { name: 'ada', headers });
      for (const server of ['old', 'new']) {
        expect(await client.json(`${server}__elicit`, { tag: 'x' })).toMatchObject({ content: { name: 'ada' } });
      }
      expect((await client.tools()).filter((name) => name.endsWith('large'))).toEqual(['old__large']);
      await expect(client.call('new__large', { times: 1 })).rejects.toThrow();
      await using direct = await TestClient.connect(binding, at(gateway.url, 'new'), { headers });
      await expect(direct.call('large', { times: 1 })).rejects.toThrow();
      expect(await direct.call('echo', { text: 'hi' })).toBe('hi');
    },
  );

  test('a mirrored header is checked under the merged name', async () => {
    const send = (region: string): ReturnType<typeof callTool> =>
      callTool(gateway.url, 'new__region', { region: 'eu' }, { headers: { ...headers, 'mcp-param-region': region } });
    expect((await send('eu')).result?.content?.[0]?.text).toContain('"region":"eu"');
    expect((await send('us')).error?.code).toBe(-32020);
  });

  test('an unknown method goes to the server that it names', async () => {
    const error = { code: 7, message: 'Mine' };
    expect((await answer(post(gateway.url, 'test/fail', { name: 'plain__x', error }, { headers }))).error).toEqual(
      error,
    );
    expect((await answer(post(gateway.url, 'test/fail', { error }, { headers }))).error?.code).toBe(-32601);
  });
});

test('legacy sessions that only list share children, and each gets its own for a call', async () => {
  const starts = join(scratch.path, 'starts');
  const counted = entry(['sh', '-c', 'echo $$ >> "$0"; exec "$@"', starts, ...fixture('scripted', 'legacy')]);
  const started = (): string[] => readFileSync(starts, 'utf8').trim().split('\n');
  const count = (): number => started().length;
  await using gateway = await serve([
    '--child-idle',
    '1s',
    '--config',
    scratch.write('lazy.json', { mcpServers: { a: counted, b: counted, c: counted }, ferry }),
  ]);
  const clients = await Promise.all([1, 2, 3, 4].map(() => TestClient.connect('legacy-http', gateway.url)));
  for (const client of clients) expect(await client.tools()).toContain('c__pid');
  expect(count()).toBe(3);
  const pids = await Promise.all(clients.slice(0, 2).map((client) => client.call('a__pid')));
  expect(new Set(pids).size).toBe(2);
  expect(count()).toBe(5);
  await clients[0]?.call('a__change', { what: 'tools' });
  await expect.poll(() => clients.map(({ changes }) => changes)).toEqual([['tools'], [], [], []]);
  await Promise.all(clients.map((client) => client[Symbol.asyncDispose]()));
  await expect.poll(() => started().filter(isRunning)).toEqual([]);
});

test.each(['modern', 'legacy'] as const)('connect offers one merged server to a %s host', async (era) => {
  const mcpServers = { a: entry(fixture('scripted', 'modern')), b: entry(fixture('scripted', 'legacy')) };
  await using client = await TestClient.through(era, ['--config', scratch.write('two.json', { mcpServers, ferry })]);
  expect(await client.tools()).toEqual(expect.arrayContaining(['a__echo', 'b__echo']));
  const steps: number[] = [];
  expect(
    await client.call('b__sleep', { ms: 200, steps: 2 }, { onprogress: ({ progress }) => steps.push(progress) }),
  ).toBe('slept');
  expect(steps[0]).toBe(1);
});

test('a 2025-11-25 task goes back to the server that made it', async () => {
  const mcpServers = { a: entry(fixture('scripted', 'legacy')), b: entry(reference('everything')) };
  await using client = await TestClient.through('legacy', [
    '--config',
    scratch.write('tasks.json', { mcpServers, ferry }),
  ]);
  const send = (method: string, params: object): Promise<Record<string, unknown>> =>
    (client.sdk as Client).request({ method, params: { ...params } }, ResultSchema);
  await expect.poll(() => client.tools()).toContain('b__simulate-research-query');
  const { task } = await send('tools/call', {
    name: 'b__simulate-research-query',
    arguments: { topic: 'ferries' },
    task: {},
  });
  const { taskId } = task as { taskId: string };
  expect(await send('tasks/get', { taskId })).toMatchObject({ taskId });
  expect(await send('tasks/list', {})).toMatchObject({ tasks: [{ taskId }] });
  const result = CallToolResultSchema.parse(await send('tasks/result', { taskId }));
  expect(result._meta).toEqual({ 'io.modelcontextprotocol/related-task': { taskId } });
  expect(JSON.stringify(result.content)).toContain('ferries');
  await expect(send('tasks/get', { taskId: 'unknown' })).rejects.toMatchObject({ code: -32602 });
});

test('an input is asked for on a terminal, and a password is not shown', async () => {
  const file = scratch.write('asks.json', {
    inputs: [{ id: 'key', description: 'Your key', password: true }],
    servers: { a: entry(fixture('scripted', 'legacy', '--', 'GOT-${input:key}')) },
  });
  const line = [...FERRY, 'call', '--tool', 'a__argv', '--config', file].map((word) => `'${word}'`).join(' ');
  await using terminal = new Running(['script', '-qec', line, '/dev/null']);
  await expect.poll(() => terminal.stdout).toContain('Your key: ');
  terminal.process.stdin.write('hunter2\r');
  expect(await terminal.exited).toBe(0);
  expect(terminal.stdout.match(/(GOT-)?hunter2/g)).toEqual(['GOT-hunter2']);
});

test('wrong usage exits with status 2 and says why', async () => {
  const file = scratch.write('bad.json', { mcpServers: { a: { command: '${NOT_SET}' } } });
  expect(await run(['connect', '--config', file])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining(`${file}:4: mcpServers.a.command`),
  });
  expect(await run(['connect', '--config', file, '--header', 'A: b'])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('go on the entry'),
  });
});

test('an entry that leads back to the gateway is left out', async () => {
  const port = await freePort();
  const mcpServers = {
    real: entry(fixture('scripted', 'modern')),
    direct: { url: `http://localhost:${port}/mcp` },
    bridged: entry([...FERRY, 'connect', `http://127.0.0.1:${port}/mcp`]),
  };
  await using server = await serve(['--port', `${port}`, '--config', scratch.write('own.json', { mcpServers, ferry })]);
  expect(Object.keys((await readiness(server.url)).servers)).toEqual(['real']);
  expect(server.stderr).toContain('mcpServers.direct: is this gateway itself');
});
