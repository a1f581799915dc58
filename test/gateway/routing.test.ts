import {
  balance,
  Failure,
  fromConfig,
  fromHandler,
  fromUrl,
  merge,
  pipe,
  resultResponse,
  route,
  type Source,
  serveHttp,
  wrap,
} from 'mcp-ferry';
import { describe, expect, test } from 'vitest';
import { TestClient } from '../support/clients.js';
import { fixture } from '../support/processes.js';
import { SdkServer } from '../support/servers.js';
import { answer, callTool, post } from '../support/wire.js';
import { CLIENTS, entry, files, QUIET, readiness, said, switched } from './support.js';

const options = { port: 0, log: QUIET };
const inputSchema = { type: 'object', properties: { zone: { type: 'string', 'x-mcp-header': 'Region' } } };
const form = {
  method: 'elicitation/create',
  params: { message: '?', requestedSchema: { type: 'object', properties: {} } },
};

/** Says its name, and notes each call in `ran`. */
function place(name: string, ran: string[] = []): Source {
  const source = fromHandler(({ method, params }) => {
    if (method === 'tools/list') return { tools: [{ name: 'where', inputSchema }] };
    if (method !== 'tools/call') return undefined;
    ran.push(name);
    if (params.name === 'lost') throw new Failure('unavailable', 'Lost on the way back', { mayHaveRun: true });
    if (params.name !== 'ask') return said(name);
    return params.requestState
      ? said(`${params.requestState} ${name}`)
      : { inputRequests: { form }, requestState: name };
  });
  // Every place numbers its tasks alike.
  return pipe(source, (next) =>
    wrap(next, {
      async request(request, call) {
        const task = { taskId: '1', status: 'working', createdAt: '2026-01-01T00:00:00Z', ttlMs: 60_000 };
        if (request.params.get('name')?.string === 'task')
          return resultResponse({ resultType: 'task', ...task, statusMessage: name });
        if (request.method !== 'tasks/get') return next.request(request, call);
        return resultResponse({
          resultType: 'complete',
          ...task,
          statusMessage: `${name} ${request.params.get('taskId')?.string}`,
        });
      },
    }),
  );
}

describe('route', () => {
  test.each([...CLIENTS, 'legacy-sse'] as const)(
    "a %s client's call goes where its parameter says",
    async (binding) => {
      const eu = switched(place('eu'));
      await using server = await serveHttp(
        route({ param: 'Region', default: 'eu', to: { us: place('us'), eu, Zürich: place('ch') } }),
        options,
      );
      await using client = await TestClient.connect(binding, server.url);
      await client.tools();
      expect(await client.call('where', { zone: 'us' })).toBe('us');
      expect(await client.call('where', { zone: 'Zürich' })).toBe('ch');
      expect(await client.call('where')).toBe('eu');
      await expect(client.call('where', { zone: 'mars' })).rejects.toThrow('Region must be one of us, eu, Zürich');
      eu.down = true;
      await expect(client.call('where', { zone: 'eu' })).rejects.toThrow('Switched off');
      expect(await client.tools()).toEqual(['where']);
      expect(await client.call('where', { zone: 'us' })).toBe('us');
    },
  );

  test('a header cannot send a call elsewhere than its body says', async () => {
    const ran: string[] = [];
    await using server = await serveHttp(
      route({ param: 'Region', argument: 'site', to: { eu: place('eu', ran), us: place('us', ran) } }),
      options,
    );
    const headers = { 'mcp-param-region': 'us' };
    expect((await callTool(server.url, 'where', { zone: 'eu' }, { headers })).error?.code).toBe(-32020);
    expect(ran).toEqual([]);
    await callTool(server.url, 'unannotated', {}, { headers });
    await callTool(server.url, 'unannotated', { site: 'us' });
    expect(ran).toEqual(['eu', 'us']);
  });

  test.each(['modern', 'legacy'] as const)('a file routes a %s caller on stdio to a URL or a command', async (era) => {
    using scratch = files();
    await using remote = await SdkServer.start('modern-http');
    const to = { eu: { url: remote.target[0] }, us: entry(fixture('sdk-server', 'legacy-stdio')) };
    const file = scratch.write('mcp.json', {
      mcpServers: { db: { route: { param: 'Region', default: 'eu', to } } },
      ferry: { patience: '100s' },
    });
    await using client = await TestClient.through(era, ['--config', file]);
    expect(await client.json('db__region', { region: 'eu' })).toEqual({ region: 'eu', header: 'eu' });
    expect(await client.json('db__region', { region: 'us' })).toEqual({ region: 'us' });
  });
});

test("a route's URLs are health-checked", async () => {
  using scratch = files();
  await using eu = await serveHttp(place('eu'), options);
  await using us = await serveHttp(place('us'), options);
  const db = { healthInterval: '200ms', route: { param: 'Region', to: { eu: { url: eu.url }, us: { url: us.url } } } };
  await using server = await serveHttp(fromConfig(scratch.write('mcp.json', { mcpServers: { db } })), options);
  const ready = async (): Promise<unknown> => (await readiness(server.url)).servers.db?.servers.us?.ready;
  await expect.poll(ready).toBe(true);
  await us.close();
  await expect.poll(ready).toBe(false);
});

describe('balance', () => {
  test('spreads calls, keeps an ask with its replica, and never repeats a call that may have run', async () => {
    const ran: string[] = [];
    await using server = await serveHttp(balance([place('a', ran), place('b', ran)]), options);
    for (let count = 0; count < 4; count++) await callTool(server.url, 'where');
    expect(ran.splice(0).sort()).toEqual(['a', 'a', 'b', 'b']);
    await using client = await TestClient.connect('modern-http', server.url);
    expect([await client.call('ask'), await client.call('ask')].sort()).toEqual(['a a', 'b b']);
    ran.length = 0;
    expect((await callTool(server.url, 'lost')).error?.data).toMatchObject({ mayHaveRun: true });
    expect(ran).toHaveLength(1);
  });

  test('a legacy session stays with one replica, and moves with its subscriptions when that one stops', async () => {
    await using a = await SdkServer.start('legacy-http');
    await using b = await SdkServer.start('legacy-http');
    await using server = await serveHttp(balance([a, b].map(({ target }) => fromUrl(target[0] as string))), options);
    await using client = await TestClient.connect('legacy-http', server.url);
    await client.watch('test://note');
    for (const tag of ['1', '2', '3']) await client.call('echo', { tag, text: '' });
    const [home, other] = a.journal().length > 0 ? [a, b] : [b, a];
    expect([home.journal().length, other.journal().length]).toEqual([3, 0]);
    await home.stop();
    await client.tools();
    await expect
      .poll(() => client.call('change', { what: ['test://note'] }).then(() => client.changes))
      .toContain('test://note');
  });

  test("a file's URLs are health-checked, and a refused call goes to another", async () => {
    using scratch = files();
    await using b = await serveHttp(place('b'), options);
    const a = await serveHttp(place('a'), options);
    const file = scratch.write('mcp.json', { mcpServers: { db: { urls: [a.url, b.url], healthInterval: '200ms' } } });
    await using server = await serveHttp(fromConfig(file), options);
    const where = async (): Promise<unknown> => (await callTool(server.url, 'db__where')).result?.content?.[0]?.text;
    const first = async (): Promise<unknown> => (await readiness(server.url)).servers.db?.servers[1]?.ready;
    await a.close();
    await expect.poll(first).toBe(false);
    expect([await where(), await where()]).toEqual(['b', 'b']);
    await using _back = await serveHttp(place('a'), { ...options, port: Number(new URL(a.url).port) });
    await expect.poll(first).toBe(true);
    await expect.poll(where).toBe('a');
  });

  test('a call that was not delivered goes to another replica', async () => {
    const a = switched(place('a'));
    await using server = await serveHttp(balance([a, place('b')]), options);
    a.down = true;
    const results = await Promise.all([1, 2, 3, 4].map(() => callTool(server.url, 'where')));
    expect(results.map(({ result }) => result?.content?.[0]?.text)).toEqual(['b', 'b', 'b', 'b']);
  });
});

test('a task goes back through the merge and the balancer to the replica that made it', async () => {
  await using server = await serveHttp(merge({ one: place('one'), two: balance([place('a'), place('b')]) }), options);
  const _meta = {
    'io.modelcontextprotocol/clientCapabilities': { extensions: { 'io.modelcontextprotocol/tasks': {} } },
  };
  const makers: unknown[] = [];
  for (const name of ['one__task', 'two__task', 'two__task']) {
    const { taskId, statusMessage } = (await answer(post(server.url, 'tools/call', { name, _meta }))).result ?? {};
    expect((await answer(post(server.url, 'tasks/get', { taskId, _meta }))).result).toMatchObject({
      taskId,
      statusMessage: `${statusMessage} 1`,
    });
    makers.push(statusMessage);
  }
  expect(makers.sort()).toEqual(['a', 'b', 'one']);
});
