import { once } from 'node:events';
import { Failure, fromHandler, type HttpServer, RpcError, serveHttp } from 'mcp-ferry';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { answer, callTool, messages, post } from '../support/wire.js';
import { connect, ERAS, recorder, text, textOf } from './clients.js';

const events: string[] = [];
const log = recorder();
const region = { type: 'object', properties: { region: { type: 'string', 'x-mcp-header': 'Region' } } };
const ask = {
  method: 'elicitation/create',
  params: { message: 'Name?', requestedSchema: { type: 'object', properties: { name: { type: 'string' } } } },
};

const source = fromHandler<'acme/sum'>(
  async ({ method, params }, { progress, log: say, signal }) => {
    if (method === 'acme/sum') return { sum: Number(params.a) + Number(params.b) };
    if (method === 'tools/list') return { tools: [{ name: 'where', inputSchema: region }] };
    if (method !== 'tools/call') return undefined;
    switch (params.name) {
      case 'where':
        return text(`${params.arguments.region}`);
      case 'chatty':
        progress(1, 2);
        say('debug', 'quiet');
        say('error', 'loud');
        return text('done');
      case 'wait':
        events.push('waiting');
        await once(signal, 'abort');
        events.push('aborted');
        return text('late');
      case 'ask':
        return params.inputResponses
          ? text(JSON.stringify(params.inputResponses.who))
          : { inputRequests: { who: ask } };
      case 'bug':
        throw new Error('password hunter2');
      case 'bigint':
        return { content: [], structuredContent: { n: 1n } };
      case 'huge':
        return text('x'.repeat(200_000));
      case 'down':
        events.push('down');
        throw new Failure('unavailable', 'The database is down');
      default:
        throw new RpcError(-32602, 'Unknown tool', { name: params.name });
    }
  },
  {
    name: 'plain',
    version: '2.0.0',
    instructions: 'Be brief',
    capabilities: { tools: { listChanged: true }, resources: { subscribe: true }, logging: {} },
  },
);

let server: HttpServer;
beforeAll(async () => {
  server = await serveHttp(source, { port: 0, log, maxMessage: '100kB' });
});
afterAll(() => server.close());

describe.each(ERAS)('a %s client', (era) => {
  test('learns who the server is, and calls a tool', async () => {
    await using client = await connect(era, server.url);
    expect(client.getServerVersion()).toEqual({ name: 'plain', version: '2.0.0' });
    expect(client.getInstructions()).toBe('Be brief');
    expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(['where']);
    expect(textOf(await client.callTool({ name: 'where', arguments: { region: 'Zürich' } }))).toBe('Zürich');
  });

  test('gets progress, and answers an ask', async () => {
    await using client = await connect(era, server.url);
    const seen: unknown[] = [];
    await client.callTool({ name: 'chatty' }, { onprogress: (step) => seen.push(step) });
    expect(seen).toEqual([{ progress: 1, total: 2 }]);
    expect(textOf(await client.callTool({ name: 'ask' }))).toContain('Ada');
  });

  test('cancels a call', async () => {
    await using client = await connect(era, server.url);
    events.length = 0;
    const stop = new AbortController();
    const call = client.callTool({ name: 'wait' }, { signal: stop.signal });
    await expect.poll(() => events).toEqual(['waiting']);
    stop.abort();
    await expect(call).rejects.toThrow();
    await expect.poll(() => events).toEqual(['waiting', 'aborted']);
  });

  test('hears of the resource that it subscribed to, and of no other', async () => {
    await using client = await connect(era, server.url);
    const heard: string[] = [];
    client.setNotificationHandler('notifications/resources/updated', ({ params }) => void heard.push(params.uri));
    if (era === 'modern') await client.listen({ resourceSubscriptions: ['note:a'] });
    else await client.subscribeResource({ uri: 'note:a' });
    source.notify.resourceUpdated('note:b');
    source.notify.resourceUpdated('note:a');
    await expect.poll(() => heard).toEqual(['note:a']);
  });
});

test('logs are sent only at the level that the request asked for', async () => {
  const logs = async (_meta: object): Promise<unknown[]> => {
    const seen = [];
    for await (const message of messages(await post(server.url, 'tools/call', { name: 'chatty', _meta }))) {
      if (message.method) seen.push(message.params?.data);
    }
    return seen;
  };
  expect(await logs({})).toEqual([]);
  expect(await logs({ 'io.modelcontextprotocol/logLevel': 'warning' })).toEqual(['loud']);
});

test('results carry what the revision requires', async () => {
  expect((await answer(post(server.url, 'tools/list'))).result).toMatchObject({
    resultType: 'complete',
    ttlMs: 0,
    cacheScope: 'private',
    _meta: { 'io.modelcontextprotocol/serverInfo': { name: 'plain' } },
  });
  expect((await answer(post(server.url, 'acme/sum', { a: 1, b: 2 }))).result?.sum).toBe(3);
});

test('bad requests are refused with their own codes', async () => {
  expect(await answer(post(server.url, 'prompts/list'))).toMatchObject({ status: 404, error: { code: -32601 } });
  expect((await callTool(server.url, 'other')).error).toEqual({
    code: -32602,
    message: 'Unknown tool',
    data: { name: 'other' },
  });
  expect((await answer(post(server.url, 'tools/call', { name: 'chatty', arguments: 7 }))).error?.code).toBe(-32602);
  expect((await callTool(server.url, 'where', { region: 'eu' })).error?.code).toBe(-32020);
  expect((await callTool(server.url, 'ask')).error).toMatchObject({
    code: -32021,
    data: { requiredCapabilities: { elicitation: {} } },
  });
});

test('a fault in the handler fails that call alone, once, and its text goes only to the log', async () => {
  events.length = 0;
  const bug = await callTool(server.url, 'bug');
  expect(bug.error?.code).toBe(-32603);
  expect(JSON.stringify(bug)).not.toContain('hunter2');
  expect(log.lines.join()).toContain('hunter2');
  expect((await callTool(server.url, 'bigint')).error?.message).toMatch(/cannot be written as JSON/);
  expect((await callTool(server.url, 'huge')).error?.message).toMatch(/larger than the limit/);
  expect((await callTool(server.url, 'down')).error?.data).toMatchObject({ mayHaveRun: true });
  expect(events).toEqual(['down']);
});

test('tools with invalid or secret header annotations are reported at start', async () => {
  const mirrored = (name: string, type = 'string'): object => ({ type, 'x-mcp-header': name });
  const schemas = {
    empty: { properties: { a: mirrored('') } },
    spaced: { properties: { a: mirrored('a b') } },
    twice: { properties: { a: mirrored('Zone'), b: mirrored('zone') } },
    float: { properties: { a: mirrored('A', 'number') } },
    nested: { properties: { a: { type: 'array', items: mirrored('A') } } },
    login: { properties: { apiKey: mirrored('Key') } },
    fine: region,
  };
  const tools = Object.entries(schemas).map(([name, inputSchema]) => ({ name, inputSchema }));
  const started = recorder();
  await using _server = await serveHttp(
    fromHandler(() => ({ tools })),
    { port: 0, log: started },
  );
  const expected = [
    /"empty".*is empty/,
    /"spaced".*not an HTTP token/,
    /"twice".*repeated/,
    /"float".*"number"/,
    /"nested".*not reachable/,
    /"login".*"apiKey".*secret/,
  ];
  expect(started.lines).toEqual(expected.map((pattern) => expect.stringMatching(pattern)));
});
