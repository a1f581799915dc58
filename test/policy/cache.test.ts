import { cache, policy } from 'mcp-ferry';
import { expect, test } from 'vitest';
import { fixture, serve } from '../support/processes.js';
import { answer, callTool, type Fields, type PostOptions, post } from '../support/wire.js';
import { as, listed, listen, shelf, statusOf, toolValue } from './support.js';

const HOUR = 3_600_000;
const FILE = { uri: 'file:///public/a.txt' };

/** The shelf numbers its answers, so an answer that was reused repeats a number. */
async function serial(url: string, method: string, params: Fields = {}, options?: PostOptions): Promise<unknown> {
  const { result } = await answer(post(url, method, params, options));
  expect(result?.serial).toBeTypeOf('number');
  return result?.serial;
}

/** On a loaded machine a subscription may come too late for the first result to be kept. */
async function kept(...request: Parameters<typeof serial>): Promise<unknown> {
  await expect.poll(async () => new Set([await serial(...request), await serial(...request)]).size).toBe(1);
  return serial(...request);
}

test('a result is reused for the same parameters, with what is left of its time', async () => {
  await using ferry = await serve(['--cache', '--', ...fixture('shelf', 'modern')]);
  expect(await serial(ferry.url, 'prompts/list')).not.toBe(await serial(ferry.url, 'prompts/list'));
  await callTool(ferry.url, 'hint', { ttlMs: HOUR, cacheScope: 'public' });
  const first = await kept(ferry.url, 'resources/read', FILE);
  const { result, id } = await answer(
    post(ferry.url, 'resources/read', { ...FILE, _meta: { progressToken: 7 } }, { id: 'x' }),
  );
  expect([id, result?.serial]).toEqual(['x', first]);
  expect(result?.ttlMs).toBeLessThanOrEqual(300_000);
  for (const other of [{ uri: 'file:///b' }, { ...FILE, _meta: { locale: 'fr' } }]) {
    expect(await serial(ferry.url, 'resources/read', other)).not.toBe(first);
  }
  const retry = { ...FILE, inputResponses: {} };
  expect(await serial(ferry.url, 'resources/read', retry)).not.toBe(await serial(ferry.url, 'resources/read', retry));
});

test('an entry and its subscription end with its time', async () => {
  await using ferry = await shelf(cache());
  await callTool(ferry.url, 'hint', { ttlMs: 1000, cacheScope: 'public' });
  const first = await kept(ferry.url, 'resources/read', FILE);
  await expect.poll(async () => JSON.stringify(await toolValue(ferry.url, 'listens'))).not.toContain(FILE.uri);
  expect(await serial(ferry.url, 'resources/read', FILE)).not.toBe(first);
});

test('a private result is reused only for the same principal, token and environment', async () => {
  await using ferry = await shelf(cache());
  await callTool(ferry.url, 'hint', { ttlMs: HOUR, cacheScope: 'private' });
  const own = await kept(ferry.url, 'resources/read', FILE, as('ann'));
  const stranger = as('anonymous', { anonymous: true });
  const others = [as('bob'), as('ann', { token: 'other' }), as('ann', { env: { KEY: 'other' } }), stranger, stranger];
  const serials = new Set([own]);
  for (const other of others) serials.add(await serial(ferry.url, 'resources/read', FILE, other));
  expect(serials.size).toBe(others.length + 1);
});

test('a change empties what it is about, though no client listens', async () => {
  await using ferry = await shelf(cache());
  await callTool(ferry.url, 'hint', { ttlMs: HOUR, cacheScope: 'public' });
  const [tools, file] = [await kept(ferry.url, 'tools/list'), await kept(ferry.url, 'resources/read', FILE)];
  await callTool(ferry.url, 'change', { what: FILE.uri });
  expect(await serial(ferry.url, 'resources/read', FILE)).not.toBe(file);
  expect(await serial(ferry.url, 'tools/list')).toBe(tools);
  using stream = await listen(ferry.url, { toolsListChanged: true });
  await callTool(ferry.url, 'change', { what: 'tools' });
  expect((await stream.next()).method).toBe('notifications/tools/list_changed');
  expect(await serial(ferry.url, 'tools/list')).not.toBe(tools);
});

test('a result that a change overtook is not kept', async () => {
  await using ferry = await shelf(cache());
  await callTool(ferry.url, 'hint', { ttlMs: HOUR, cacheScope: 'public' });
  const read = async (change: boolean): Promise<unknown> => {
    const count = async (): Promise<number> =>
      (await toolValue<string[]>(ferry.url, 'seen')).filter((line) => line.endsWith('slow://')).length;
    const before = await count();
    const reading = serial(ferry.url, 'resources/read', { uri: 'slow://' });
    await expect.poll(count).toBe(before + 1);
    if (change) await callTool(ferry.url, 'change', { what: 'slow://' });
    await callTool(ferry.url, 'release');
    return reading;
  };
  expect(await read(true)).not.toBe(await read(false));
});

test('the oldest results make room, and one over the bound is not kept', async () => {
  await using ferry = await shelf(cache({ maxSize: '10kB' }));
  await callTool(ferry.url, 'hint', { ttlMs: HOUR, cacheScope: 'public' });
  const [first, second, huge] = [6000, 6001, 20_000].map((size) => ({ ...FILE, size }));
  const old = await kept(ferry.url, 'resources/read', first);
  await kept(ferry.url, 'resources/read', second);
  expect(await serial(ferry.url, 'resources/read', first)).not.toBe(old);
  expect(await serial(ferry.url, 'resources/read', huge)).not.toBe(await serial(ferry.url, 'resources/read', huge));
});

test('a public result is shared, and policy still decides who sees what of it', async () => {
  const rule = { effect: 'deny', principal: 'bob', tool: 'delete_*', resource: FILE.uri } as const;
  await using ferry = await shelf(policy({ rules: [rule] }), cache());
  await callTool(ferry.url, 'hint', { ttlMs: HOUR, cacheScope: 'public' });
  const tools = await kept(ferry.url, 'tools/list', {}, as('ann'));
  expect(await serial(ferry.url, 'tools/list', {}, as('bob'))).toBe(tools);
  expect(await listed(ferry.url, 'tools/list', 'name', as('bob'))).not.toContain('delete_all');
  expect(await listed(ferry.url, 'tools/list', 'name', as('ann'))).toContain('delete_all');
  await kept(ferry.url, 'resources/read', FILE, as('ann'));
  expect(await statusOf(ferry.url, 'resources/read', FILE, as('bob'))).toBe(403);
});
