import { Client as ClientV1 } from '@modelcontextprotocol/sdk/client/index.js';
import { McpServer as McpServerV1 } from '@modelcontextprotocol/sdk/server/mcp.js';
import { McpServer, Server } from '@modelcontextprotocol/server';
import { fromCommand, fromUrl, type HttpOptions, nodeHandler, type Source, serveHttp, UsageError } from 'mcp-ferry';
import { clientTransport, fromSdk } from 'mcp-ferry/sdk';
import { describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { reference } from '../support/processes.js';
import { answer, callTool, post } from '../support/wire.js';
import { connect, ERAS, recorder, text, textOf } from './clients.js';
import { host } from './hosts.js';
import { authInfoFor, buildServer } from './sdk-server.js';

const INFO = { name: 'test', version: '1' };

async function authenticated(source: Source, options: HttpOptions = {}): Promise<AsyncDisposable & { url: string }> {
  const handler = nodeHandler(source, { log: recorder(), ...options });
  await handler.ready;
  const server = await host((request, response) =>
    handler(Object.assign(request, { auth: authInfoFor(request.headers.authorization) }), response),
  );
  return {
    url: `${server.origin}/mcp`,
    [Symbol.asyncDispose]: () => handler.close().then(server[Symbol.asyncDispose]),
  };
}

function callAs(url: string, token: string, name = 'who'): ReturnType<typeof callTool> {
  return callTool(url, name, {}, { headers: { authorization: `Bearer ${token}` } });
}

describe('instances', () => {
  test('one is made for each principal and scope set, and for each legacy session; close() closes them all', async () => {
    const made: string[] = [];
    const events: string[] = [];
    const source = fromSdk(({ era, authInfo }) => {
      made.push(`${era} ${authInfo?.extra?.sub} ${authInfo?.scopes.toSorted()}`);
      return buildServer(events);
    });
    {
      await using server = await authenticated(source);
      const tokens = ['ann.a.b', 'ann.b.a', 'ann.a', 'bob.a'];
      await Promise.all([...tokens, ...tokens, ...tokens].map((token) => callAs(server.url, token)));
      await callTool(server.url, 'who');
      await using first = await connect('legacy', server.url, 'ann.a');
      await using second = await connect('legacy', server.url, 'ann.a');
      await Promise.all([first, second, first].map((client) => client.callTool({ name: 'who' })));
    }
    expect(made.toSorted()).toEqual([
      ...['legacy ann a', 'legacy ann a'],
      ...['modern ann a', 'modern ann a,b', 'modern bob a', 'modern undefined undefined'],
    ]);
    expect(events).toEqual(made.map(() => 'closed'));
  });

  test('they are bounded, and closed when idle', async () => {
    let live = 0;
    let most = 0;
    const factory = (): McpServer => {
      const server = buildServer();
      live++;
      server.server.onclose = () => void live--;
      return server;
    };
    await using server = await authenticated(fromSdk(factory, { maxChildren: 2, childIdle: '300ms' }));
    for (const user of ['a', 'b', 'c', 'd', 'a']) {
      expect((await callAs(server.url, user)).result).toBeDefined();
      most = Math.max(most, live);
    }
    expect(most).toBeLessThanOrEqual(2);
    await expect.poll(() => live).toBe(0);
  });

  test("a factory that fails for one caller spoils nothing for the next, and its error isn't sent", async () => {
    const log = recorder();
    const source = fromSdk(({ authInfo }) => {
      if (authInfo?.extra?.sub !== 'ann') throw new Error('no database for you');
      return buildServer();
    });
    await using server = await authenticated(source, { log });
    expect((await fetch(new URL('/readyz', server.url))).status).toBe(200);
    expect((await callAs(server.url, 'bob')).error?.message).toBe('The server could not be made');
    expect(log.lines.join()).toContain('no database for you');
    expect((await callAs(server.url, 'ann')).result).toBeDefined();
  });

  test('a factory that gives no server, or the same one twice, is told so', async () => {
    const log = recorder();
    await expect(serveHttp(fromSdk((() => ({})) as never), { port: 0, log })).rejects.toThrow(
      /must return an McpServer/,
    );
    const only = buildServer();
    await using server = await authenticated(
      fromSdk(() => only),
      { log },
    );
    expect((await callAs(server.url, 'ann')).error).toBeDefined();
    expect(log.lines.at(-1)).toMatch(/same server twice/);
  });
});

test('an anonymous caller has no scopes', async () => {
  await using server = await serveHttp(
    fromSdk(() => buildServer()),
    { port: 0, allowAnonymous: true },
  );
  expect((await callTool(server.url, 'erase')).status).toBe(403);
  expect(textOf((await callTool(server.url, 'who')).result)).toBe('{"trace":null}');
});

test.each([
  [
    'offers no scope check',
    'connect',
    function (this: McpServer, to: never) {
      return this.server.connect(to);
    },
  ],
  [
    'has a scope check that does nothing',
    'connect',
    function (this: McpServer, to: { setScopeChallengeResolver(r: () => void): void }) {
      to.setScopeChallengeResolver(() => {});
      return this.server.connect(to as never);
    },
  ],
] as const)('an SDK that %s is refused at start', async (_how, method, changed) => {
  using _spy = vi.spyOn(McpServer.prototype, method).mockImplementation(changed as never);
  const starting = serveHttp(
    fromSdk(() => buildServer()),
    { port: 0, log: recorder() },
  );
  await expect(starting).rejects.toThrow(UsageError);
  await expect(starting).rejects.toThrow(/cannot be hosted safely/);
});

test('a request that the SDK would ignore gets an answer', async () => {
  await using server = await serveHttp(
    fromSdk(() => buildServer()),
    { port: 0 },
  );
  const _meta = { 'io.modelcontextprotocol/related-task': 7 };
  expect((await answer(post(server.url, 'tools/list', { _meta }))).error?.code).toBe(-32600);
});

test('an invalid x-mcp-header is reported at start', async () => {
  const log = recorder();
  const factory = (): McpServer => {
    const server = new McpServer(INFO, { logger: {} });
    const inputSchema = z.object({ ratio: z.number().meta({ 'x-mcp-header': 'Ratio' }) });
    server.registerTool('scale', { inputSchema }, () => text(''));
    return server;
  };
  await using _server = await serveHttp(fromSdk(factory), { port: 0, log });
  expect(log.lines).toEqual([expect.stringMatching(/"scale".*"number"/)]);
});

function buildV1(): McpServerV1 {
  const server = new McpServerV1(INFO);
  server.registerTool('who', {}, ({ authInfo, requestInfo }) =>
    text(`${authInfo?.token} ${requestInfo?.headers.authorization}`),
  );
  server.registerTool('ask', {}, async ({ requestId, _meta, sendNotification }) => {
    const params = { progressToken: _meta?.progressToken as number, progress: 1 };
    await sendNotification({ method: 'notifications/progress', params });
    const requestedSchema = { type: 'object', properties: { name: { type: 'string' } } } as const;
    const given = await server.server.elicitInput(
      { message: 'Name?', requestedSchema },
      { relatedRequestId: requestId },
    );
    return text(`${given.content?.name}`);
  });
  return server;
}

describe.each(ERAS)('a %s client', (era) => {
  test('uses an SDK 1.x server: authInfo, progress and asks', async () => {
    await using server = await authenticated(fromSdk(buildV1));
    await using client = await connect(era, server.url, 'ann.read');
    expect(textOf(await client.callTool({ name: 'who' }))).toBe('ann.read Bearer ann.read');
    const onprogress = vi.fn();
    expect(textOf(await client.callTool({ name: 'ask' }, { onprogress }))).toBe('Ada');
    expect(onprogress).toHaveBeenCalledWith({ progress: 1 });
  });

  test('uses a low-level Server, made by an async factory', async () => {
    const source = fromSdk(async () => {
      const server = new Server(INFO, { capabilities: { tools: {} } });
      server.setRequestHandler('tools/call', ({ params }) => text(params.name));
      return server;
    });
    await using client = await connect(era, clientTransport(source));
    expect(textOf(await client.callTool({ name: 'anything' }))).toBe('anything');
  });

  test("hears the server's own changes and the source's, answers asks, and cancels, over clientTransport", async () => {
    const events: string[] = [];
    const source = fromSdk(() => buildServer(events));
    await using client = await connect(era, clientTransport(source));
    expect(client.getProtocolEra()).toBe(era);
    client.setNotificationHandler('notifications/tools/list_changed', () => void events.push('tools'));
    client.setNotificationHandler('notifications/resources/updated', ({ params }) => void events.push(params.uri));
    if (era === 'modern') await client.listen({ toolsListChanged: true, resourceSubscriptions: ['note:a'] });
    else await client.subscribeResource({ uri: 'note:a' });
    await client.callTool({ name: 'grow' });
    source.notify.resourceUpdated('note:b');
    source.notify.resourceUpdated('note:a');
    expect(textOf(await client.callTool({ name: 'ask' }))).toContain('Ada');
    const stop = new AbortController();
    const waiting = client.callTool({ name: 'wait' }, { signal: stop.signal }).catch(() => {});
    await expect.poll(() => events).toContain('waiting');
    stop.abort();
    await waiting;
    await expect.poll(() => events).toEqual(['tools', 'note:a', 'waiting', 'aborted']);
  });
});

describe('clientTransport', () => {
  test('takes a 1.x client to a server that speaks 2026-07-28 alone', async () => {
    await using server = await serveHttp(
      fromSdk(() => buildServer()),
      { port: 0, modernOnly: true },
    );
    const client = new ClientV1(INFO);
    await using transport = clientTransport(fromUrl(server.url));
    await client.connect(transport);
    expect(textOf(await client.callTool({ name: 'where', arguments: { region: '東京' } }))).toBe('東京');
    await client.close();
    await expect(transport.send({})).rejects.toThrow(/closed/);
  });

  test('takes a modern client to a legacy child', async () => {
    const [command = '', ...args] = reference('everything');
    await using client = await connect('modern', clientTransport(fromCommand(command, args), { log: recorder() }));
    expect(textOf(await client.callTool({ name: 'echo', arguments: { message: 'hi' } }))).toContain('hi');
  });

  test('a source that cannot start fails the connection', async () => {
    const transport = clientTransport(fromCommand('no-such-program'), { log: recorder() });
    await expect(connect('legacy', transport)).rejects.toThrow(/could not be started/);
  });
});
