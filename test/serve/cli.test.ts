import { describe, expect, test } from 'vitest';
import { fixture, run } from '../support/processes.js';
import { callBody, callHeaders, raw } from '../support/raw.js';
import { answer, callTool, post } from '../support/wire.js';
import { shared, stateOf } from './scripted.js';

const CHILD = ['--', ...fixture('scripted', 'modern')];

test.concurrent.each<[string[], Record<string, string>, string]>([
  [['serve'], {}, 'Name a server'],
  [['nonsense'], {}, 'unknown command'],
  [['serve', '--nonsense', ...CHILD], {}, 'unknown option'],
  [['serve', '--port', '65536', ...CHILD], {}, '--port'],
  [['serve', '--keep-alive', '10', ...CHILD], {}, '--keep-alive must be above zero and carry a unit'],
  [['connect', '--max-message', '1GiB', ...CHILD], {}, '--max-message'],
  [['serve', '--allow-origin', 'example.com', ...CHILD], {}, '--allow-origin'],
  [['serve', ...CHILD], { MCP_FERRY_MODERN_ONLY: 'maybe' }, 'MCP_FERRY_MODERN_ONLY'],
  [['serve', ...CHILD], { MCP_FERRY_ISOLATE: 'none' }, 'MCP_FERRY_ISOLATE'],
  [['serve', ...CHILD], { MCP_FERRY_TOKEN: '' }, 'token'],
])('wrong usage %# exits with 2 and says why on stderr', async (args, env, reason) => {
  expect(await run(args, env)).toMatchObject({ status: 2, stdout: '', stderr: expect.stringContaining(reason) });
});

test('--help and --version exit with 0', async () => {
  expect(await run(['serve', '--help'])).toMatchObject({ status: 0, stdout: expect.stringContaining('--keep-alive') });
  expect(await run(['--version'])).toMatchObject({ status: 0, stdout: expect.stringMatching(/^\d+\.\d+\.\d+\n$/) });
});

test('connect to a command that is not found exits with 1', async () => {
  expect(await run(['connect', '--', 'no-such-command'])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('not found'),
  });
});

describe('options from the environment', () => {
  const server = shared('modern', [], [], {
    MCP_FERRY_PORT: 'overridden by the command line',
    MCP_FERRY_ALLOW_HOST: 'one.example.com, two.example.com',
    MCP_FERRY_MODERN_ONLY: 'TRUE',
    MCP_FERRY_TIMEOUT: '2s',
    MCP_FERRY_MAX_TIME: '4000 MS',
  });

  test('a list and a switch take effect', async () => {
    expect((await raw(server.url, { ...callHeaders('pid'), host: 'two.example.com' }, callBody('pid'))).status).toBe(
      200,
    );
    expect((await fetch(new URL('/sse', server.url))).status).toBe(404);
  });

  test('--timeout ends a silent call, --max-time one that makes progress, and the child is told', async () => {
    const params = {
      name: 'sleep',
      arguments: { ms: 600_000, steps: 12_000, tag: 'busy' },
      _meta: { progressToken: 1 },
    };
    const replies = await Promise.all([
      callTool(server.url, 'sleep', { tag: 'silent' }),
      answer(post(server.url, 'tools/call', params)),
    ]);
    expect(replies.map(({ error }) => error?.message)).toEqual([
      expect.stringContaining('--timeout'),
      expect.stringContaining('--max-time'),
    ]);
    expect((await stateOf(server.url)).cancelled).toEqual(['silent', 'busy']);
  });

  test('a port that is in use exits with 1', async () => {
    const second = await run(['serve', '--port', new URL(server.url).port, ...CHILD]);
    expect(second).toMatchObject({ status: 1, stderr: expect.stringContaining('in use') });
  });
});
