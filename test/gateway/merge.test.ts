/** Merging, with servers in this process. */
import { fromHandler, type HttpServer, merge, RpcError, serveHttp } from 'mcp-ferry';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { TestClient } from '../support/clients.js';
import { answer, callTool, type Fields, post } from '../support/wire.js';
import { at, CLIENTS, listen, QUIET, readiness, said, switched, toolNames } from './support.js';

const changing = { listChanged: true };

/** Has three tools on three pages, and resources of which some are also the other's. */
function library(name: string): ReturnType<typeof fromHandler> {
  return fromHandler(
    ({ method, params }) => {
      const { cursor = '0', uri, ref } = params as Fields;
      const page = Number(cursor);
      if (method === 'tools/list') {
        const tools = [{ name: ['who', 'link', '_a__b'][page], inputSchema: { type: 'object' } }];
        return { tools, nextCursor: page < 2 ? `${page + 1}` : undefined };
      }
      if (method === 'tools/call' && params.name === 'link')
        return { content: [{ type: 'resource_link', name, uri: 'doc://common' }] };
      if (method === 'tools/call') return said(`${name} ${params.name}`);
      if (method === 'prompts/list') return { prompts: [{ name: 'hello' }] };
      if (method === 'prompts/get') return { messages: [], description: `${name} ${params.name}` };
      if (method === 'resources/list')
        return { resources: [`doc://${name}`, 'doc://common'].map((own) => ({ name, uri: own })) };
      if (method === 'resources/templates/list')
        return { resourceTemplates: [`${name}://{id}`, 'row://{id}'].map((own) => ({ name, uriTemplate: own })) };
      if (method === 'completion/complete') return { completion: { values: [name, JSON.stringify(ref)] } };
      if (method !== 'resources/read') return undefined;
      if (/^hidden:/.test(`${uri}`) && uri !== `hidden://${name}`) throw new RpcError(-32602, 'Not found');
      return { contents: [{ uri, text: `${name} ${uri}` }] };
    },
    {
      instructions: `Ask ${name}`,
      capabilities: {
        tools: changing,
        prompts: changing,
        resources: { ...changing, subscribe: true },
        completions: {},
      },
    },
  );
}

const [one, two] = [library('one'), library('two')];
let server: HttpServer;
beforeAll(async () => {
  server = await serveHttp(merge({ one, 'Deux été': two }, { patience: '60s' }), { port: 0, log: QUIET });
});
afterAll(() => server.close());

describe.each([...CLIENTS, 'legacy-sse'] as const)('a %s client', (binding) => {
  let client: TestClient;
  const read = async (uri: string): Promise<unknown> => (await client.sdk.readResource({ uri })).contents[0];
  beforeAll(async () => {
    client = await TestClient.connect(binding, server.url);
  });
  afterAll(() => client[Symbol.asyncDispose]());

  test('reads a resource before it has listed any', async () => {
    expect(await read('doc://two')).toEqual({ uri: 'doc://two', text: 'two doc://two' });
    expect(await read('two://7')).toMatchObject({ text: 'two two://7' });
    expect(await read('hidden://two')).toMatchObject({ text: 'two hidden://two' });
    await expect(read('hidden://none')).rejects.toThrow('not found');
  });

  test('pages through every tool, and calls each on its own server', async () => {
    const names: string[] = [];
    let cursor: string | undefined;
    do {
      const page = await client.sdk.listTools({ cursor });
      names.push(...page.tools.map(({ name }) => name));
      cursor = page.nextCursor;
    } while (cursor);
    expect(names).toEqual(['who', 'link', '_a__b'].flatMap((tool) => [`one__${tool}`, `Deux_ete__${tool}`]));
    expect(await client.call('Deux_ete___a__b')).toBe('two _a__b');
    expect(await client.call('one__who')).toBe('one who');
    await expect(client.call('who')).rejects.toMatchObject({ code: -32602 });
    await expect(client.sdk.listTools({ cursor: 'nonsense' })).rejects.toMatchObject({ code: -32602 });
    expect(client.sdk.getInstructions()).toMatch(/one__\*.*Ask one.*Deux_ete__\*.*Ask two/s);
  });

  test('gets prompts and completions', async () => {
    expect((await client.sdk.listPrompts()).prompts.map(({ name }) => name)).toEqual(['one__hello', 'Deux_ete__hello']);
    expect((await client.sdk.getPrompt({ name: 'Deux_ete__hello' })).description).toBe('two hello');
    const complete = async (ref: Fields): Promise<string[]> =>
      (await client.sdk.complete({ ref: ref as never, argument: { name: 'id', value: '' } })).completion.values;
    expect(await complete({ type: 'ref/prompt', name: 'Deux_ete__hello' })).toEqual([
      'two',
      '{"type":"ref/prompt","name":"hello"}',
    ]);
    expect(await complete({ type: 'ref/resource', uri: 'ferry://Deux_ete/row://{id}' })).toEqual([
      'two',
      '{"type":"ref/resource","uri":"row://{id}"}',
    ]);
    expect(await complete({ type: 'ref/resource', uri: 'two://{id}' })).toContain('two');
  });

  test('tells apart two resources of one URI, in lists, links and updates', async () => {
    const alias = 'ferry://Deux_ete/doc://common';
    const { resources } = await client.sdk.listResources();
    expect(resources.map(({ uri }) => uri)).toEqual(['doc://one', 'doc://common', 'doc://two', alias]);
    expect(await read('doc://common')).toEqual({ uri: 'doc://common', text: 'one doc://common' });
    expect(await read(alias)).toEqual({ uri: alias, text: 'two doc://common' });
    expect(await read('ferry://Deux_ete/row://3')).toMatchObject({ text: 'two row://3' });
    expect((await client.sdk.callTool({ name: 'Deux_ete__link' })).content).toMatchObject([{ uri: alias }]);
    await client.watch(alias, 'doc://one');
    one.notify.resourceUpdated('doc://common');
    two.notify.resourceUpdated('doc://common');
    await expect.poll(() => client.changes).toEqual([alias]);
    one.notify.resourceUpdated('doc://one');
    two.notify.promptsChanged();
    await expect.poll(() => client.changes.toSorted()).toEqual(['doc://one', alias, 'prompts']);
  });

  test('reaches one server under either spelling of its name', async () => {
    for (const name of ['Deux_ete', encodeURIComponent('Deux été')]) {
      await using direct = await TestClient.connect(binding, at(server.url, name));
      expect(await direct.call('who')).toBe('two who');
    }
  });
});

test('identical listens each hear a change once, under their own id, and one may leave', async () => {
  const filter = { toolsListChanged: true };
  const first = await listen(server.url, filter, 1);
  using second = await listen(server.url, filter, 2);
  first[Symbol.dispose]();
  expect(second.ack.params?.notifications).toEqual(filter);
  one.notify.promptsChanged();
  two.notify.toolsChanged();
  const _meta = { 'io.modelcontextprotocol/subscriptionId': 2 };
  await expect
    .poll(() => second.heard)
    .toMatchObject([{ method: 'notifications/tools/list_changed', params: { _meta } }]);
});

test('a change that comes while the acknowledgment waits for another server is kept for after it', async () => {
  const quick = library('quick');
  const slow = switched(library('slow'));
  await using own = await serveHttp(merge({ quick, slow }, { patience: '1m' }), { port: 0, log: QUIET });
  using watching = await listen(at(own.url, 'quick'), { toolsListChanged: true });
  let go = (): void => {};
  slow.hold = new Promise<void>((resolve) => {
    go = resolve;
  });
  const opening = listen(own.url, { toolsListChanged: true });
  await expect.poll(() => slow.held).toBe(1);
  quick.notify.toolsChanged();
  await expect.poll(() => watching.heard).toHaveLength(1);
  go();
  using merged = await opening;
  await expect.poll(() => merged.heard).toMatchObject([{ method: 'notifications/tools/list_changed' }]);
});

test.each(CLIENTS)("one server's malformed tools do not cost a %s client the whole list", async (binding) => {
  const tools = [
    { name: 'bare' },
    { name: 'untyped', inputSchema: {} },
    { name: 'numbered', description: 1, inputSchema: { type: 'object' } },
    { name: 'nulls', description: null, inputSchema: { type: 'object', required: null } },
    7,
  ];
  const bad = fromHandler(({ method }) => (method === 'tools/list' ? { tools } : undefined), {
    capabilities: { tools: {}, experimental: { flag: true }, tasks: null } as never,
  });
  const failing = fromHandler(() => Promise.reject(new RpcError(-32603, 'No')), { capabilities: { tools: {} } });
  const warnings: string[] = [];
  const log = { ...QUIET, warn: (message: string) => void warnings.push(message) };
  await using own = await serveHttp(merge({ bad, failing, one }, { patience: '60s' }), { port: 0, log });
  await using client = await TestClient.connect(binding, own.url);
  expect((await client.tools()).slice(0, 2)).toEqual(['bad__nulls', 'one__who']);
  expect(warnings).toEqual([
    'It answered tools/list with error -32603, so its tools are left out',
    'One of its tools is left out of the merged list: "inputSchema" is missing',
  ]);
});

test('an unknown server is not found, and names that collide are refused', async () => {
  expect((await callTool(at(server.url, 'three'), 'who')).status).toBe(404);
  expect(() => merge({ 'a b': one, a_b: two })).toThrow('collides');
});

test.each(CLIENTS)(
  'a server that is down leaves the rest serving, and its return is announced to a %s client',
  async (binding) => {
    const flaky = switched(two);
    flaky.down = true;
    await using own = await serveHttp(merge({ one, flaky }, { patience: '60s' }), { port: 0, log: QUIET });
    await using client = await TestClient.connect(binding, own.url);
    await client.watch();
    expect((await client.tools()).filter((name) => name.endsWith('who'))).toEqual(['one__who']);
    await expect(client.call('flaky__who')).rejects.toThrow('Switched off');
    expect(await readiness(own.url)).toEqual({
      ready: true,
      servers: { one: { ready: true }, flaky: { ready: false, reason: 'Switched off' } },
    });
    flaky.down = false;
    await expect.poll(() => client.changes).toContain('tools');
    expect(await client.call('flaky__who')).toBe('two who');
    await expect.poll(() => client.tools()).toContain('flaky__who');
    await expect.poll(async () => (await readiness(own.url)).servers.flaky).toEqual({ ready: true });
  },
);

test('a server that is always slow is left out at first, and then announced and listed', async () => {
  const slow = switched(two);
  await using own = await serveHttp(merge({ one, slow }, { patience: '200ms' }), { port: 0, log: QUIET });
  using stream = await listen(own.url, { toolsListChanged: true });
  let release = (_: unknown): void => {};
  slow.hold = new Promise((resolve) => {
    release = resolve;
  });
  await expect.poll(() => toolNames(own.url)).toEqual(['one__who']);
  expect((await answer(post(own.url, 'tools/list'))).result).toMatchObject({ ttlMs: 0, cacheScope: 'private' });
  expect((await readiness(own.url)).servers.slow).toEqual({ ready: false, reason: 'It is slow to answer' });
  stream.heard.length = 0;
  slow.hold = new Promise(() => {});
  release(0);
  await expect.poll(() => stream.heard.length).toBeGreaterThan(0);
  await expect.poll(() => toolNames(own.url)).toEqual(['one__who', 'slow__who']);
});
