import { describe, expect, test } from 'vitest';
import { FERRY, fixture, Running, run } from '../support/processes.js';
import { callBody } from '../support/raw.js';
import { initialize, rpc, toolCall } from '../support/session.js';
import { descendants, living } from '../support/system.js';
import { META, MODERN, type RpcMessage } from '../support/wire.js';
import { ERAS, type Era } from './scripted.js';

const line = (message: unknown): string => `${typeof message === 'string' ? message : JSON.stringify(message)}\n`;
const parsed = (stdout: string): RpcMessage[] =>
  stdout
    .split('\n')
    .slice(0, -1)
    .map((text) => JSON.parse(text));
const byId = (replies: RpcMessage[], id: unknown): RpcMessage | undefined => replies.find((reply) => reply.id === id);
const start = (era: Era): Running => new Running([...FERRY, 'connect', '--', ...fixture('scripted', era)]);

/** Pipes all the input in at once, and gives what came out by the exit. */
async function transcript(era: Era, input: string, options: string[] = []): Promise<RpcMessage[]> {
  const child = fixture('scripted', era, '--banner', 'hello\n');
  const { status, stdout } = await run(['connect', '--drain', '1m', ...options, '--', ...child], {}, input);
  expect(status).toBe(0);
  return parsed(stdout);
}

describe.each(ERAS)('connect to a %s child', (era) => {
  test('answers a modern client before it exits at end of input, whatever the line ends', async () => {
    const input = `\ufeff${callBody('echo', '{"text":"世界"}')}\r\n\r\n${callBody('sleep', '{"ms":50}', '2')}`;
    expect(await transcript(era, input)).toMatchObject([
      { id: 1, result: { content: [{ text: '世界' }] } },
      { id: 2, result: { content: [{ text: 'slept' }] } },
    ]);
  });

  test.each(['2024-11-05', '2025-11-25'])(
    'answers a client of %s that does not wait for the handshake',
    async (version) => {
      const input = [
        initialize(version),
        rpc(undefined, 'notifications/initialized'),
        toolCall(1, 'echo', { text: 'hi' }),
      ];
      expect(await transcript(era, input.map(line).join(''))).toMatchObject([
        { id: 0, result: { protocolVersion: version } },
        { id: 1, result: { content: [{ text: 'hi' }] } },
      ]);
    },
  );

  test('passes on a cancellation, sends no response for it, and ends a subscription at end of input', async () => {
    await using ferry = start(era);
    const send = (message: unknown): boolean => ferry.process.stdin.write(line(message));
    send(rpc('listen', 'subscriptions/listen', { notifications: { toolsListChanged: true }, _meta: META }));
    send(callBody('sleep', '{"steps":1}', '1', { progressToken: 't' }));
    await expect.poll(() => ferry.stdout).toMatch(/^(?=.*progress)(?=.*acknowledged)/s);
    send(rpc(undefined, 'notifications/cancelled', { requestId: 1 }));
    ferry.process.stdin.end(callBody('state', '{}', '2'));
    expect(await ferry.exited).toBe(0);
    const replies = parsed(ferry.stdout);
    expect(byId(replies, 1)).toBeUndefined();
    expect(byId(replies, 2)?.result?.content?.[0]?.text).toContain('"cancelled":["slept"]');
    expect(byId(replies, 'listen')?.result).toMatchObject({ resultType: 'complete' });
  });
});

test('each bad line gets an error, with its id if that can be read, and the next line is served', async () => {
  const good = callBody('echo', '{"text":"hi"}', '4');
  const input = [
    'hello',
    { id: 1, method: 'ping' },
    callBody('echo', '{}', '2').padEnd(1001),
    rpc(3, 'tools/list'),
    good.padEnd(1000),
  ];
  const replies = await transcript('modern', input.map(line).join(''), [
    '--max-message',
    '1000B',
    '--max-time',
    '30d',
    '--timeout',
    '30d',
  ]);
  expect(replies.map(({ id, error }) => [id, error?.code])).toEqual([
    [undefined, -32700],
    [1, -32600],
    [2, -32600],
    [3, -32602],
    [4, undefined],
  ]);
});

test('a client of 2025-03-26 may send a batch', async () => {
  await using ferry = start('legacy');
  ferry.process.stdin.write(line(initialize('2025-03-26')));
  await expect.poll(() => ferry.stdout).toContain('serverInfo');
  ferry.process.stdin.end(line([rpc(1, 'ping'), rpc(undefined, 'notifications/custom'), rpc(2, 'ping')]));
  await ferry.exited;
  expect(parsed(ferry.stdout)[1]).toMatchObject([{ id: 1 }, { id: 2 }]);
});

test('--modern-only tells initialize what is supported', async () => {
  expect(await transcript('legacy', line(initialize('2025-11-25')), ['--modern-only'])).toMatchObject([
    { id: 0, error: { code: -32022, data: { supported: [MODERN] } } },
  ]);
});

test('when the client closes its end of stdout, connect exits and leaves no child', async () => {
  await using ferry = start('modern');
  ferry.process.stdin.write(line(callBody('pid')));
  await expect.poll(() => ferry.stdout).toContain('result');
  const family = descendants(ferry.process.pid);
  ferry.process.stdout.destroy();
  ferry.process.stdin.write(line(callBody('pid')));
  expect([await ferry.exited, family.length > 0]).toEqual([0, true]);
  await expect.poll(() => living(family)).toEqual([]);
});
