import { fromCommand } from 'mcp-ferry';
import { describe, expect, test } from 'vitest';
import { form, ROOTS } from '../fixtures/sdk/catalog.js';
import { TestClient } from '../support/clients.js';
import { fixture, folder, reference, serve } from '../support/processes.js';
import { SdkServer } from '../support/servers.js';
import { answer, callTool, type Fields, post } from '../support/wire.js';
import { accepting, as, type Bridged, bridge, child, isRunning, round } from './support.js';

/** Which child serves each of these clients, numbered in order of appearance. */
async function children(ferry: Bridged): Promise<number[]> {
  const pids: unknown[] = [];
  for (const binding of ['legacy-http', 'modern-http'] as const) {
    for (const user of ['ann', 'ann', 'bob']) {
      await using client = await TestClient.connect(binding, ferry.url, as(user));
      pids.push(await client.call('pid'));
    }
  }
  return pids.map((pid) => [...new Set(pids)].indexOf(pid));
}

function scripted(era: string, options?: Parameters<typeof fromCommand>[2]): Promise<Bridged> {
  const [command, ...args] = fixture('scripted', era);
  return bridge(fromCommand(command as string, args, options));
}

describe('who shares a child', () => {
  test.each([
    ['legacy', undefined, [0, 1, 2, 3, 3, 4]],
    ['legacy', 'principal', [0, 0, 1, 0, 0, 1]],
    ['legacy', 'shared', [0, 0, 0, 0, 0, 0]],
    ['modern', undefined, [0, 0, 1, 0, 0, 1]],
    ['modern', 'shared', [0, 0, 0, 0, 0, 0]],
  ] as const)('a %s child under --isolate %s', async (era, isolate, expected) => {
    await using ferry = await scripted(era, { isolate });
    expect(await children(ferry)).toEqual(expected);
  });

  test('a dual-era child serves each client in its own era', async () => {
    await using server = await SdkServer.start('dual-stdio');
    await using ferry = await bridge(child(server));
    for (const era of ['legacy', 'modern'] as const) {
      await using client = await TestClient.connect(`${era}-http`, ferry.url);
      expect(await client.json('whoami')).toMatchObject({ era });
    }
  });

  test("strangers are told of no legacy child's asks or logs, which go to the operator", async () => {
    await using server = await SdkServer.start('legacy-stdio');
    await using ferry = await bridge(child(server), { allowAnonymous: true });
    await using client = await TestClient.connect('modern-http', ferry.url);
    expect((await client.json('whoami')).capabilities).toEqual({});
    await expect(client.call('ask', { asks: { one: form('?') } })).rejects.toThrow(/not declared elicitation/);
    await client.setLevel('debug');
    await client.call('log', { tag: 'private' });
    expect(client.logs).toEqual([]);
    expect(ferry.logged).toContain('private trouble');
  });

  test('a log goes to no caller while two calls are in flight', async () => {
    await using server = await SdkServer.start('legacy-stdio');
    await using ferry = await bridge(child(server));
    await using client = await TestClient.connect('modern-http', ferry.url);
    await client.setLevel('debug');
    const gate = server.gate();
    const other = client.call('progress', { tag: 'other', gate: gate.path });
    await expect.poll(() => server.journal()).toContain('progress other');
    await client.call('log', { tag: 'unsure' });
    gate.open();
    await other;
    expect(client.logs).toEqual([]);
    expect(ferry.logged).toContain('unsure trouble');
  });
});

describe('roots', () => {
  test.each(['legacy-stdio', 'modern-stdio'] as const)(
    'a %s child gets none by default, even if it asks',
    async (binding) => {
      await using server = await SdkServer.start(binding);
      await using ferry = await bridge(child(server));
      for (const era of ['legacy', 'modern'] as const) {
        await using client = await TestClient.connect(`${era}-http`, ferry.url);
        expect(Object.keys((await client.json('whoami')).capabilities as Fields).sort()).toEqual([
          'elicitation',
          'sampling',
        ]);
        await expect(client.call('ask', { asks: { roots: ROOTS } })).rejects.toThrow(/roots/i);
        expect(client.asked).toEqual([]);
      }
    },
  );

  test('roots that a modern client offers unasked are dropped', async () => {
    await using ferry = await scripted('modern');
    const inputResponses = {
      a: { roots: [{ uri: 'file:///' }] },
      b: { Roots: [{ uri: 'file:///' }] },
      c: { action: 'decline' },
    };
    const { text } = await round(ferry.url, { name: 'line', inputResponses });
    expect(JSON.parse(text as string).params.inputResponses).toEqual({ c: { action: 'decline' } });
  });

  test("server-filesystem keeps the operator's folder, unless --allow-client-roots is given", async () => {
    using operators = folder();
    using clients = folder();
    const target = ['--', ...reference('filesystem', operators.path)];
    // The client gives its name as its root.
    const options = { name: clients.path.slice(1) };
    await using open = await serve(['--allow-client-roots', ...target]);
    await using closed = await serve(target);
    await using kept = await TestClient.connect('legacy-http', closed.url, options);
    await using replaced = await TestClient.connect('legacy-http', open.url, options);
    await expect.poll(() => replaced.call('list_allowed_directories')).toContain(clients.path);
    expect(await kept.call('list_allowed_directories')).toContain(operators.path);
    expect(kept.asked).toEqual([]);
  });
});

describe('the pool', () => {
  const pidOf = async ({ url }: Bridged, user: string): Promise<number> =>
    Number((await round(url, { name: 'pid' }, { user })).text);

  test('at the cap, the longest idle child is ended, and is not handed on', async () => {
    await using ferry = await scripted('legacy', { maxChildren: 2 });
    const [ann, bob] = [await pidOf(ferry, 'ann'), await pidOf(ferry, 'bob')];
    await pidOf(ferry, 'ann');
    expect([ann, bob]).not.toContain(await pidOf(ferry, 'cid'));
    await expect.poll(() => isRunning(bob)).toBe(false);
    expect(await pidOf(ferry, 'ann')).toBe(ann);
    const again = await pidOf(ferry, 'bob');
    expect([again === bob, await pidOf(ferry, 'bob')]).toEqual([false, again]);
  });

  test('a child with a parked call is not idle, so the next caller gets 503', async () => {
    await using server = await SdkServer.start('legacy-stdio');
    await using ferry = await bridge(child(server, { maxChildren: 1 }));
    const params = { name: 'elicit', arguments: { tag: 'busy' } };
    const first = await round(ferry.url, params, { user: 'ann' });
    const refused = await post(ferry.url, 'tools/list', {}, as('bob'));
    expect([refused.status, refused.headers.get('retry-after')]).toEqual([503, '1']);
    expect((await answer(refused)).error?.message).toMatch(/--max-children/);
    expect((await round(ferry.url, accepting(params, first, 'Ann'), { user: 'ann' })).text).toMatch(/Ann/);
    expect((await callTool(ferry.url, 'echo', { text: 'now' }, as('bob'))).status).toBe(200);
  });

  test('sessions that share a modern child take no place of their own', async () => {
    await using ferry = await scripted('modern', { maxChildren: 1 });
    const clients = await Promise.all([1, 2, 3].map(() => TestClient.connect('legacy-http', ferry.url)));
    expect(new Set(await Promise.all(clients.map((client) => client.call('pid')))).size).toBe(1);
    await Promise.all(clients.map((client) => client[Symbol.asyncDispose]()));
  });

  test('an idle child is ended, one that is listened to is kept, and a session ends its own', async () => {
    await using ferry = await scripted('legacy', { childIdle: '300ms' });
    await using listener = await TestClient.connect('modern-http', ferry.url, as('ann'));
    await listener.watch();
    const kept = await listener.call('pid');
    const idle = await pidOf(ferry, 'bob');
    await expect.poll(() => isRunning(idle)).toBe(false);
    expect(await listener.call('pid')).toBe(kept);
    expect(await pidOf(ferry, 'bob')).not.toBe(idle);
    const session = await TestClient.connect('legacy-http', ferry.url);
    const own = Number(await session.call('pid'));
    await session[Symbol.asyncDispose]();
    await expect.poll(() => isRunning(own)).toBe(false);
  });
});
