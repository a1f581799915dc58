/** Hand-written servers, which work with the SDK's client and so must work through the bridge. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fromCommand, fromUrl } from 'mcp-ferry';
import { describe, test } from 'vitest';
import { TestClient } from '../support/clients.js';
import { fixture, folder, run } from '../support/processes.js';
import { all, rpc, WireSession } from '../support/session.js';
import { callTool, META, messages, post } from '../support/wire.js';
import { Mock } from './mock.js';
import { accepting, bridge, round } from './support.js';

function sloppy(...habits: string[]) {
  const files = folder();
  const file = join(files.path, 'starts');
  const [command, ...args] = fixture('sloppy', file, ...habits) as [string];
  return {
    target: ['--', command, ...args],
    source: fromCommand(command, args),
    starts: (): number => readFileSync(file, 'utf8').split('\n').length - 1,
    [Symbol.dispose]: files[Symbol.dispose],
  };
}

describe.concurrent('a legacy child', () => {
  test.for([
    ['slow', 1],
    ['brittle', 2],
  ] as const)('that is %s takes %i starts, and is told of its client', async ([habit, starts], { expect }) => {
    using server = sloppy(habit);
    // By hand, since the SDK's client starts a command twice itself.
    const _meta = { ...META, 'io.modelcontextprotocol/clientCapabilities': { sampling: {} } };
    const input = JSON.stringify(rpc(1, 'tools/call', { name: 'any', _meta }));
    const { stdout } = await run(['connect', '--drain', '2m', ...server.target], {}, input);
    expect(JSON.parse(JSON.parse(stdout).result.content[0].text).declared).toEqual({ sampling: {} });
    expect(server.starts()).toBe(starts);
  });

  test('that exits after it has refused the probe still serves the first legacy client', async ({ expect }) => {
    const [command, ...args] = fixture('reluctant', 'refuses', ...fixture('scripted', 'legacy')) as [string];
    await using ferry = await bridge(fromCommand(command, args));
    await using session = await WireSession.open(ferry.url);
    expect(await session.call('echo', { text: 'first' })).toBe('first');
  });

  test('that gives ids and progress tokens back as strings is understood', async ({ expect }) => {
    using server = sloppy('string-ids');
    await using ferry = await bridge(server.source);
    const response = await post(ferry.url, 'tools/call', { name: 'any', _meta: { progressToken: 7 } }, { id: 3 });
    expect(await all(messages(response))).toMatchObject([{ params: { progressToken: 7 } }, { id: 3, result: {} }]);
  });

  test('that never lists its tools can be called', async ({ expect }) => {
    using server = sloppy('no-list');
    await using ferry = await bridge(server.source);
    for (const name of ['first', 'second']) expect((await callTool(ferry.url, name)).status).toBe(200);
    expect(ferry.logged.filter((line) => line.includes('tools/list'))).toHaveLength(1);
  });

  test('that ignores pings gets none for a lone ask, and one for any number at once', async ({ expect }) => {
    using server = sloppy();
    await using ferry = await bridge(server.source);
    const pings = async (): Promise<number> =>
      JSON.parse((await round(ferry.url, { name: 'any' })).text as string).pings;
    const ask = async (message: string): Promise<void> => {
      const params = { name: 'ask', arguments: { message } };
      const first = await round(ferry.url, params);
      expect(Object.values(first.asks)).toMatchObject([{ params: { message } }]);
      expect((await round(ferry.url, accepting(params, first, message))).text).toContain(message);
    };
    await ask('alone');
    expect(await pings()).toBe(0);
    await Promise.all(Array.from({ length: 20 }, (_, index) => ask(`crowd ${index}`)));
    expect(await pings()).toBe(1);
  });
});

describe.concurrent('a modern child serves a legacy client', () => {
  test.for([
    ['ignores', []],
    ['exits at', ['brittle']],
  ] as const)('though it %s initialize', async ([, habits], { expect }) => {
    using server = sloppy('modern', ...habits);
    await using ferry = await bridge(server.source);
    await using session = await WireSession.open(ferry.url);
    expect(await session.call('any')).toBe('{"pings":0}');
  });

  test('of connect, though it exits at initialize', async ({ expect }) => {
    using server = sloppy('modern', 'brittle');
    await using client = await TestClient.through('legacy', server.target);
    expect(await client.call('any')).toBe('{"pings":0}');
  });
});

test.for([
  ['legacy', 400, 'The browser session has expired'],
  ['legacy', 400, 'Invalid file_metadata'],
  ['legacy', 404, 'No such ticket'],
  ['modern', 400, 'The browser session has expired'],
] as const)(
  "a %s remote's tool that fails with HTTP %i and %s runs once",
  async ([era, status, message], { expect }) => {
    const error = { code: -32000, message };
    await using mock = await new Mock(
      era,
      ({ method }, reply) => method === 'tools/call' && reply.json({ error }, status),
    ).listen();
    await using ferry = await bridge(fromUrl(mock.url));
    const { error: got } = await callTool(ferry.url, 'any');
    expect(mock.all('tools/call')).toHaveLength(1);
    expect(got).toEqual(error);
  },
);

test('a forgotten session whose refusal has the id of the call is still made again', async ({ expect }) => {
  await using mock = await new Mock('legacy').listen();
  await using ferry = await bridge(fromUrl(mock.url));
  await using session = await WireSession.open(ferry.url);
  await session.call('before');
  mock.sessions.clear();
  mock.script = ({ method, headers }, reply) =>
    method !== 'initialize' &&
    !mock.sessions.has(headers['mcp-session-id']) &&
    reply.json({ error: { code: -32000, message: 'Bad Request: No valid session ID provided' } }, 400);
  expect(await session.call('after')).toBe('done');
});
