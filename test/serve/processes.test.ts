import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { FERRY, fixture, folder, listening, run, serve } from '../support/processes.js';
import { begin, callBody, callHeaders } from '../support/raw.js';
import { WireSession } from '../support/session.js';
import { descendants, living } from '../support/system.js';
import { callTool } from '../support/wire.js';
import { serveScripted, shared, stateOf, textOf } from './scripted.js';

/** The command runs as a grandchild, as it does under npx. */
const STUBBORN = ['--', 'sh', '-c', '"$@"; true', 'sh', ...fixture('scripted', 'legacy', '--stubborn')];
const statusOf = async (url: string, path: string): Promise<number> => (await fetch(new URL(path, url))).status;

describe('a running child', () => {
  const ARGUMENTS = ['two words', '"quoted"', "it's", 'a&b;c', '%PATH%', '$HOME', '*', '', '--port'];
  const server = shared('legacy', [], ['--', ...ARGUMENTS], { MCP_FERRY_DRAIN: '1s', INHERITED: 'yes' });

  test('gets its arguments unchanged, and our environment less our own settings', async () => {
    expect(JSON.parse(await textOf(server.url, 'argv'))).toEqual(ARGUMENTS);
    const env = JSON.parse(await textOf(server.url, 'env'));
    expect(env).toMatchObject({ INHERITED: 'yes', PATH: process.env.PATH });
    expect(env).not.toHaveProperty('MCP_FERRY_DRAIN');
  });

  test('may answer after its client has gone', async () => {
    const pieces = [...Array(50).fill('\n'), '{"jsonrpc":"2.0","id":$ID,"result":{}}\nanswered late\n'];
    const pid = await textOf(server.url, 'pid');
    const sent = begin(server.url, callHeaders('print'));
    sent.end(callBody('print', JSON.stringify({ pieces: ['begun\n', ...pieces] })));
    await server.ferry.printed(/begun/);
    sent.destroy();
    await server.ferry.printed(/answered late/);
    expect(await textOf(server.url, 'pid')).toBe(pid);
  });

  test('fails its calls when it crashes, with its last words in the log alone, and is restarted', async () => {
    const pid = await textOf(server.url, 'pid');
    await textOf(server.url, 'print', { stream: 'stderr', pieces: [`${'noise '.repeat(50_000)}\nlast words\n`] });
    const waiting = callTool(server.url, 'sleep');
    await expect.poll(() => stateOf(server.url)).toMatchObject({ running: 1 });
    await callTool(server.url, 'crash');
    expect(await waiting).toMatchObject({
      status: 200,
      error: { message: 'The server exited with status 3', data: { mayHaveRun: true } },
    });
    await server.ferry.printed(/exited with status 3.*last words/);
    expect(await textOf(server.url, 'pid')).not.toBe(pid);
  });

  test('is not missed if it dies as the spare', async () => {
    const pid = Number(await textOf(server.url, 'pid'));
    const others = descendants(server.ferry.process.pid).filter((other) => other !== pid);
    // The spare, and the shell that watches over both.
    expect(others).toHaveLength(2);
    for (const other of others) process.kill(other, 'SIGKILL');
    await server.ferry.printed(/exited with signal SIGKILL/);
    await using session = await WireSession.open(server.url);
    expect(await session.call('echo', { text: 'hi' })).toBe('hi');
    expect(await statusOf(server.url, '/readyz')).toBe(200);
  });
});

test.concurrent('a child that dies at every start gives errors and is not ready, until it recovers unasked', async ({
  expect,
}) => {
  using files = folder();
  const flag = join(files.path, 'die');
  await using ferry = await serveScripted('modern', [], ['--die-if', flag]);
  const pid = Number(await textOf(ferry.url, 'pid'));
  writeFileSync(flag, '');
  await callTool(ferry.url, 'crash');
  // A spare that started before the flag was set may serve once more.
  await expect.poll(async () => (await callTool(ferry.url, 'crash')).status).toBe(502);
  const starts = (): number => ferry.stderr.match(/"told to die"/g)?.length ?? 0;
  const before = starts();
  for (let call = 0; call < 40; call++) expect((await callTool(ferry.url, 'pid')).status).toBe(502);
  expect(starts() - before).toBeLessThan(40);
  expect([await statusOf(ferry.url, '/healthz'), await statusOf(ferry.url, '/readyz')]).toEqual([200, 503]);
  rmSync(flag);
  await expect.poll(() => statusOf(ferry.url, '/readyz')).toBe(200);
  expect(Number(await textOf(ferry.url, 'pid'))).not.toBe(pid);
});

test.concurrent.each([
  [['no-such-command'], /command not found: no-such-command \(searched PATH=.+\)/],
  [['./package.json'], /EACCES/],
  [['./package.json/below'], /ENOTDIR/],
  [fixture('scripted', 'modern', '--die-if', 'package.json'), /status 4.*told to die/],
])('%j ends serve with the reason', async (command, reason) => {
  const { status, stderr } = await run(['serve', '--port', '0', '--', ...command]);
  expect([status, stderr.trim().split('\n').at(-1)]).toEqual([1, expect.stringMatching(reason)]);
});

test.concurrent('with no file descriptor left for a child, that session is refused and the others go on', async ({
  expect,
}) => {
  const command = [...FERRY, 'serve', '--port', '0', '--', ...fixture('scripted', 'legacy')];
  await using ferry = await listening(['sh', '-c', 'ulimit -n 48; exec "$@"', 'sh', ...command]);
  const first = await WireSession.open(ferry.url);
  const fill = async (): Promise<void> => {
    for (let count = 0; count < 16; count++) await WireSession.open(ferry.url);
  };
  await expect(fill()).rejects.toThrow('could not be started');
  expect(await first.call('echo', { text: 'hi' })).toBe('hi');
});

test.concurrent.each(['SIGTERM', 'SIGINT', 'SIGHUP'] as const)(
  '%s lets a call finish, and exits with 0',
  async (signal) => {
    await using ferry = await serveScripted('modern');
    const call = textOf(ferry.url, 'print', { pieces: ['begun\n', ...Array(300).fill('\n')] });
    await ferry.printed(/begun/);
    ferry.process.kill(signal);
    expect([await call, await ferry.exited]).toEqual(['printed', 0]);
  },
);

test.concurrent('SIGTERM fails what outlasts --drain, and leaves no descendant, however stubborn', async ({
  expect,
}) => {
  await using ferry = await serve(['--drain', '200ms', ...STUBBORN]);
  const call = callTool(ferry.url, 'sleep');
  await expect.poll(() => stateOf(ferry.url)).toMatchObject({ running: 1 });
  const family = descendants(ferry.process.pid);
  expect(family).toContain(Number(await textOf(ferry.url, 'pid')));
  ferry.process.kill('SIGTERM');
  expect((await call).error?.message).toContain('shut down');
  expect(await ferry.exited).toBe(0);
  await expect.poll(() => living(family)).toEqual([]);
});

test.concurrent('kill -9 leaves no descendant, however stubborn', async ({ expect }) => {
  await using ferry = await serve(STUBBORN);
  const pid = Number(await textOf(ferry.url, 'pid'));
  const family = descendants(ferry.process.pid);
  expect(family).toContain(pid);
  ferry.process.kill('SIGKILL');
  await expect.poll(() => living(family)).toEqual([]);
});
