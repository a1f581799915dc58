/** The counts in docs/security.md, each met at its limit and then one past it. */
import { fromCommand, fromHandler, fromUrl } from 'mcp-ferry';
import { expect, test } from 'vitest';
import { Mock } from '../pairs/mock.js';
import { bridge } from '../pairs/support.js';
import { fixture } from '../support/processes.js';
import { callBody, callHeaders, raw } from '../support/raw.js';
import { all, rpc, WireSession } from '../support/session.js';
import { answer, callTool, type Fields, messages, post, type RpcMessage } from '../support/wire.js';
import { textOf } from './scripted.js';

const range = (count: number, from = 0): number[] => Array.from({ length: count }, (_, index) => from + index);

function scripted(era: string): ReturnType<typeof fromCommand> {
  const [command, ...args] = fixture('scripted', era);
  return fromCommand(command as string, args);
}

test('a subscription names 10,000 resources, and all of a server 100,000', async () => {
  await using server = await bridge(scripted('modern'));
  // A response that nothing refers to is closed when it is collected.
  const open: AsyncGenerator<RpcMessage>[] = [];
  const listen = async (count: number, from: number): Promise<RpcMessage> => {
    const notifications = { resourceSubscriptions: range(count, from).map((index) => `test://${index}`) };
    open.push(messages(await post(server.url, 'subscriptions/listen', { notifications })));
    return (await open.at(-1)?.next())?.value;
  };
  expect((await listen(10_001, 0)).error?.message).toContain('at most 10000');
  for (const part of range(10)) expect((await listen(10_000, part * 10_000)).method).toMatch(/acknowledged/);
  expect((await listen(1, 100_000)).error?.message).toContain('More than 100000');
  expect((await listen(1, 99_999)).method).toMatch(/acknowledged/);
});

test('a session subscribes to 10,000 resources, however many it asks for at once', async () => {
  await using server = await bridge(scripted('legacy'));
  await using session = await WireSession.open(server.url, '2025-03-26');
  const subscribe = async (indexes: number[]): Promise<RpcMessage[]> => {
    const batch = indexes.map((index) => rpc(index, 'resources/subscribe', { uri: `test://${index}` }));
    // A slow batch is answered on a stream.
    const replies = (await all(messages(await session.post(batch)))).flat();
    expect(replies).toHaveLength(batch.length);
    return replies.filter(({ error }) => error);
  };
  for (const part of range(10)) expect(await subscribe(range(part === 9 ? 999 : 1000, part * 1000))).toEqual([]);
  expect(await subscribe([9999, 10_000])).toMatchObject([
    { id: 10_000, error: { message: expect.stringContaining('10000 resources') } },
  ]);
  expect(await subscribe([0])).toEqual([]);
  expect(await answer(session.post(rpc(1, 'logging/setLevel', { level: 'info' })))).toMatchObject({ result: {} });
});

test('a server has 1,000 asks open', async () => {
  const ask = { method: 'sampling/createMessage', params: { messages: [], maxTokens: 1 } };
  await using mock = await new Mock('legacy', ({ method }, reply) => {
    if (method !== 'tools/call') return false;
    for (const id of range(1001)) reply.event({ id, ...ask });
    return true;
  }).listen();
  await using server = await bridge(fromUrl(mock.url));
  await using session = await WireSession.open(server.url, undefined, { sampling: {} });
  const asked = messages(await session.post(rpc(1, 'tools/call', { name: 'any' })));
  for (const _ of range(1000)) expect((await asked.next()).value.method).toBe(ask.method);
  await expect
    .poll(() => mock.seen.filter(({ error }) => error))
    .toMatchObject([{ id: 1000, error: { message: 'More than 1000 requests are open' } }]);
});

test.each([
  [1000, undefined],
  [1001, 'more than 1000 pages'],
])('a tool on the last of %i pages has its headers checked, or its call is refused', async (pages, refusal) => {
  const last = {
    name: 'last',
    inputSchema: { type: 'object', properties: { a: { type: 'string', 'x-mcp-header': 'A' } } },
  };
  const source = fromHandler(({ method, params }): Fields => {
    if (method !== 'tools/list') return { content: [] };
    const page = Number(params.cursor ?? 1);
    return page < pages ? { tools: [], nextCursor: `${page + 1}` } : { tools: [last] };
  });
  await using server = await bridge(source);
  const { error } = await callTool(server.url, 'last', { a: 'body' }, { headers: { 'mcp-param-a': 'header' } });
  expect(error).toMatchObject(refusal ? { message: expect.stringContaining(refusal) } : { code: -32020 });
});

test('a child that has stopped reading is sent 192 MiB, and serves again when it reads', async () => {
  let sent = 0;
  const trace = (side: string, direction: string, message: { kind: string; method?: string }): void => {
    if (side === 'server' && direction === 'out' && message.method === 'tools/call') sent++;
  };
  await using server = await bridge(scripted('modern'), { maxBuffered: '1GB', trace });
  const pid = Number(await textOf(server.url, 'pid'));
  const body = callBody('pid', `{"padding":"${'x'.repeat(33 * 2 ** 20)}"}`);
  const held: ReturnType<typeof raw>[] = [];
  sent = 0;
  process.kill(pid, 'SIGSTOP');
  try {
    // Five are under the limit, so the sixth is taken, and passes it.
    for (const count of range(6, 1)) {
      held.push(raw(server.url, callHeaders('pid'), body));
      await expect.poll(() => sent).toBe(count);
    }
    expect(await callTool(server.url, 'pid')).toMatchObject({ status: 503, error: { data: { mayHaveRun: false } } });
  } finally {
    process.kill(pid, 'SIGCONT');
  }
  expect((await Promise.all(held)).map(({ status }) => status)).toEqual(Array(6).fill(200));
  expect(await textOf(server.url, 'pid')).toBe(`${pid}`);
});
