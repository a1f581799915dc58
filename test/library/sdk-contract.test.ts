/** One suite, run against the SDK's own handler and against ours. */
import { toNodeHandler } from '@modelcontextprotocol/node';
import { createMcpHandler } from '@modelcontextprotocol/server';
import { type Notifier, nodeHandler } from 'mcp-ferry';
import { fromSdk } from 'mcp-ferry/sdk';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { answer, callTool, type Fields, messages, type PostOptions, post } from '../support/wire.js';
import { connect, recorder, textOf } from './clients.js';
import { type Host, host, type Listener } from './hosts.js';
import { authInfoFor, buildServer } from './sdk-server.js';

interface Subject {
  listener: Listener;
  notify: Notifier;
  close(): Promise<void>;
}

const events: string[] = [];
const seen = (): string[] => events.filter((event) => event !== 'closed');
const as = (token: string): PostOptions => ({ headers: { authorization: `Bearer ${token}` } });

const SUBJECTS: Record<string, () => Subject> = {
  createMcpHandler() {
    const handler = createMcpHandler(() => buildServer(events));
    return { listener: toNodeHandler(handler), notify: handler.notify, close: handler.close };
  },
  fromSdk() {
    const source = fromSdk(() => buildServer(events));
    const listener = nodeHandler(source, { log: recorder() });
    return { listener, notify: source.notify, close: listener.close };
  },
};

describe.each(Object.keys(SUBJECTS))('%s', (name) => {
  let subject: Subject;
  let server: Host;
  let url: string;
  beforeAll(async () => {
    subject = (SUBJECTS[name] as () => Subject)();
    server = await host((request, response) =>
      subject.listener(Object.assign(request, { auth: authInfoFor(request.headers.authorization) }), response),
    );
    url = `${server.origin}/mcp`;
  });
  afterAll(async () => {
    await subject.close();
    await server[Symbol.asyncDispose]();
  });
  beforeEach(() => void events.splice(0));

  test('discovery and results', async () => {
    expect((await answer(post(url, 'server/discover'))).result).toMatchObject({
      supportedVersions: ['2026-07-28'],
      capabilities: { tools: { listChanged: true }, resources: { subscribe: true } },
      _meta: { 'io.modelcontextprotocol/serverInfo': { name: 'notes' } },
    });
    expect((await callTool(url, 'fail')).result).toMatchObject({ isError: true, content: [{ text: 'No such note' }] });
    expect((await callTool(url, 'missing')).error?.code).toBe(-32602);
    expect(await answer(post(url, 'no/such'))).toMatchObject({ status: 404, error: { code: -32601 } });
  });

  test("each call has its own caller's authInfo and headers", async () => {
    const who = async (token: string): Promise<Fields> => {
      const headers = { ...as(token).headers, 'x-trace': `trace-${token}` };
      return JSON.parse(textOf((await callTool(url, 'who', {}, { headers })).result) as string);
    };
    const tokens = ['ann.read', 'bob.read', 'ann.read.write', 'ann.write.read'];
    expect(await Promise.all(tokens.map(who))).toEqual(
      tokens.map((token) => ({ auth: JSON.parse(JSON.stringify(authInfoFor(token))), trace: `trace-${token}` })),
    );
    expect(textOf((await callTool(url, 'who')).result)).toBe('{"trace":null}');
  });

  test('a missing scope is refused with a challenge, and the tool does not run', async () => {
    const refused = await post(url, 'tools/call', { name: 'erase' }, as('ann.write'));
    expect(refused.status).toBe(403);
    expect(refused.headers.get('www-authenticate')).toBe(
      'Bearer error="insufficient_scope", error_description="Insufficient scope", scope="write admin", ' +
        'resource_metadata="https://mcp.example.com/.well-known/oauth-protected-resource/mcp"',
    );
    expect(seen()).toEqual([]);
    expect(textOf((await callTool(url, 'erase', {}, as('ann.write.admin'))).result)).toBe('erased');
  });

  test.each([
    ['resources/read', { uri: 'note:secret' }, 'read'],
    ['prompts/get', { name: 'greet' }, 'read'],
    ['tools/call', { name: 'later' }, 'write'],
  ])('scopes guard %s %j', async (method, params, scope) => {
    expect((await post(url, method, params, as('ann'))).status).toBe(403);
    expect((await answer(post(url, method, params, as(`ann.${scope}`)))).result).toBeDefined();
  });

  test('scopes guard legacy clients too', async () => {
    await using reader = await connect('legacy', url, 'ann.read');
    await expect(reader.callTool({ name: 'erase' })).rejects.toThrow(/scope/i);
    await using admin = await connect('legacy', url, 'ann.write.admin');
    expect(textOf(await admin.callTool({ name: 'erase' }))).toBe('erased');
    expect(seen()).toEqual(['erased']);
  });

  test('a scope check that throws lets no one in', async () => {
    expect((await callTool(url, 'unchecked', {}, as('ann'))).error?.code).toBe(-32603);
    expect(seen()).toEqual([]);
  });

  test('mirrored headers are checked', async () => {
    const call = (region: string): Promise<Fields> =>
      callTool(url, 'where', { region: 'eu' }, { headers: { 'mcp-param-region': region } }) as Promise<never>;
    expect(await call('us')).toMatchObject({ status: 400, error: { code: -32020 } });
    expect(textOf((await call('eu')).result)).toBe('eu');
  });

  test('every request has its version checked', async () => {
    const _meta = { 'io.modelcontextprotocol/protocolVersion': '2099-01-01' };
    const headers = { 'mcp-protocol-version': '2099-01-01' };
    expect((await answer(post(url, 'tools/list', { _meta }, { headers }))).error?.code).toBe(-32022);
  });

  test('progress and logs come on the call that caused them, at its own level', async () => {
    const stream = async (_meta: Fields): Promise<unknown[]> => {
      const all = [];
      for await (const { params, result } of messages(await post(url, 'tools/call', { name: 'chatty', _meta }))) {
        all.push(params?.progressToken ?? params?.data ?? textOf(result));
      }
      return all;
    };
    const level = 'io.modelcontextprotocol/logLevel';
    const metas = [{}, { progressToken: 'p', [level]: 'warning' }, { progressToken: 7, [level]: 'debug' }];
    expect(await Promise.all(metas.map(stream))).toEqual([
      ['done'],
      ['p', 'loud', 'done'],
      [7, 'quiet', 'loud', 'done'],
    ]);
  });

  test('closing the response cancels the call', async () => {
    const stop = new AbortController();
    const call = callTool(url, 'wait', {}, { signal: stop.signal }).catch(() => {});
    await expect.poll(seen).toEqual(['waiting']);
    stop.abort();
    await call;
    await expect.poll(seen).toEqual(['waiting', 'aborted']);
  });

  test('input requests are answered, or refused for a client that takes none', async () => {
    await using client = await connect('modern', url);
    expect(textOf(await client.callTool({ name: 'ask' }))).toMatch(/^first .*Ada/);
    expect(await callTool(url, 'ask')).toMatchObject({ status: 400, error: { code: -32021 } });
  });

  test('a listener gets the changes that it asked for, once each', async () => {
    const notifications = { toolsListChanged: true, resourceSubscriptions: ['note:a'] };
    const stream = messages(await post(url, 'subscriptions/listen', { notifications }, { id: 'sub', ...as('ann') }));
    const _meta = { 'io.modelcontextprotocol/subscriptionId': 'sub' };
    expect((await stream.next()).value.params).toEqual({ notifications, _meta });
    subject.notify.promptsChanged();
    subject.notify.resourceUpdated('note:b');
    subject.notify.toolsChanged();
    subject.notify.resourceUpdated('note:a');
    expect((await stream.next()).value).toMatchObject({
      method: 'notifications/tools/list_changed',
      params: { _meta },
    });
    expect((await stream.next()).value.params).toEqual({ uri: 'note:a', _meta });
    await stream.return(undefined);
  });
});
