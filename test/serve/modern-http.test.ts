import { connect } from 'node:net';
import { describe, expect, test } from 'vitest';
import { callBody, callHeaders, raw } from '../support/raw.js';
import { all, events, rpc, WireSession } from '../support/session.js';
import { answer, callTool, META, MODERN, messages, post } from '../support/wire.js';
import { ERAS, shared, stateOf, textOf } from './scripted.js';

const VERSION = 'io.modelcontextprotocol/protocolVersion';
const CAPABILITIES = 'io.modelcontextprotocol/clientCapabilities';

describe.each(ERAS)('revision 2026-07-28 over a %s child', (era) => {
  const server = shared(era, ['--keep-alive', '2s']);

  test('discovery gives the version, the capabilities and the identity', async () => {
    expect((await answer(post(server.url, 'server/discover'))).result).toMatchObject({
      resultType: 'complete',
      supportedVersions: expect.arrayContaining([MODERN]),
      capabilities: { tools: { listChanged: true } },
      _meta: { 'io.modelcontextprotocol/serverInfo': { name: 'scripted' } },
    });
  });

  test('a quick call is one JSON reply; session and resumption headers are ignored', async () => {
    await textOf(server.url, 'pid');
    const headers = { 'mcp-session-id': 'unknown', 'last-event-id': '1-1' };
    const response = await post(server.url, 'tools/call', { name: 'echo', arguments: { text: 'hi' } }, { headers });
    expect(response.headers.get('content-type')).toBe('application/json');
    expect(response.headers.has('mcp-session-id')).toBe(false);
    expect(await response.json()).toMatchObject({
      id: 1,
      result: { resultType: 'complete', content: [{ text: 'hi' }] },
    });
  });

  test.each(['GET', 'DELETE', 'PUT'])('%s gets 405', async (method) => {
    for (const headers of [{}, { 'mcp-protocol-version': MODERN, 'mcp-session-id': 'unknown' }]) {
      expect(await raw(server.url, headers, undefined, method)).toMatchObject({
        status: 405,
        headers: { allow: 'POST' },
      });
    }
  });

  test('a notification gets 202 and is passed on; a response is refused', async () => {
    const client = new WireSession(server.url, { 'mcp-protocol-version': MODERN });
    const response = await client.post(rpc(undefined, 'notifications/custom'));
    expect([response.status, await response.text()]).toEqual([202, '']);
    expect((await stateOf(server.url)).notified).toContain('notifications/custom');
    expect((await client.post({ jsonrpc: '2.0', id: 1, result: {} })).status).toBe(400);
  });

  test('calls with equal ids and tokens each get their own progress, and then the response', async () => {
    const one = async (tag: string): Promise<void> => {
      const params = { name: 'sleep', arguments: { ms: 60, steps: 3, tag }, _meta: { progressToken: 'same' } };
      const response = await post(server.url, 'tools/call', params);
      expect(response.headers.get('x-accel-buffering')).toBe('no');
      expect(await all(messages(response))).toMatchObject([
        ...[1, 2, 3].map((progress) => ({ params: { progressToken: 'same', progress, message: tag } })),
        { id: 1, result: { content: [{ text: tag }] } },
      ]);
    };
    await Promise.all(['a', 'b', 'c'].map(one));
  });

  // These three meant nothing in particular before 2026-07-28.
  const defined = era === 'modern' ? [-32020, -32021, -32022].map((code) => [code, 400]) : [];
  test.each([[-32601, 404], [-32603, 200], ...defined])("the child's error %i has status %i", async (code, status) => {
    const error = { code, message: 'Told to fail' };
    expect(await answer(post(server.url, 'test/fail', { error }))).toMatchObject({ status, id: 1, error });
  });

  test.each([
    ['no version', { [VERSION]: undefined }, -32602],
    ['no capabilities', { [CAPABILITIES]: undefined }, -32602],
    ['an unknown log level', { 'io.modelcontextprotocol/logLevel': 'loud' }, -32602],
  ])('_meta with %s gets 400', async (_name, _meta, code) => {
    expect(await answer(post(server.url, 'tools/list', { _meta }))).toMatchObject({
      status: 400,
      id: 1,
      error: { code },
    });
  });

  test('an unknown version is told which are supported', async () => {
    const headers = { 'mcp-protocol-version': '2099-01-01' };
    expect(
      await answer(post(server.url, 'tools/list', { _meta: { [VERSION]: '2099-01-01' } }, { headers })),
    ).toMatchObject({
      status: 400,
      error: { code: -32022, data: { supported: [MODERN], requested: '2099-01-01' } },
    });
  });

  test.each(['initialize', 'ping', 'logging/setLevel', 'resources/subscribe'])('%s is not found', async (method) => {
    expect(await answer(post(server.url, method))).toMatchObject({ status: 404, error: { code: -32601 } });
  });

  test('closing the response cancels that call in the child, and no other', async () => {
    const controller = new AbortController();
    const closed = callTool(server.url, 'sleep', { tag: 'closed' }, { signal: controller.signal }).catch(() => {});
    const kept = textOf(server.url, 'sleep', { tag: 'kept' });
    await expect.poll(() => stateOf(server.url)).toMatchObject({ running: 2 });
    await new WireSession(server.url).post(rpc(undefined, 'notifications/cancelled', { requestId: 1 }));
    controller.abort();
    await closed;
    await expect.poll(() => stateOf(server.url)).toMatchObject({ running: 1, cancelled: ['closed'] });
    await textOf(server.url, 'release');
    expect(await kept).toBe('kept');
  });

  test('closing a connection cancels the calls that were pipelined on it', async () => {
    const body = callBody('sleep', '{"tag":"pipelined"}');
    const headers = Object.entries({ ...callHeaders('sleep'), host: 'localhost', 'content-length': body.length });
    const socket = connect(Number(new URL(server.url).port), '127.0.0.1');
    socket.write(
      `POST /mcp HTTP/1.1\r\n${headers.map((pair) => `${pair.join(': ')}\r\n`).join('')}\r\n${body}`.repeat(3),
    );
    await expect.poll(() => stateOf(server.url)).toMatchObject({ running: 3 });
    socket.destroy();
    await expect.poll(() => stateOf(server.url)).toMatchObject({ running: 0 });
  });

  test('a quiet call turns into a stream of comments', async () => {
    const stream = events(await post(server.url, 'tools/call', { name: 'sleep', arguments: {} }));
    expect((await stream.next()).value).toEqual({});
    await textOf(server.url, 'release');
    expect((await all(stream)).at(-1)?.message?.result?.content).toMatchObject([{ text: 'slept' }]);
  });

  test.each([
    ['*/*', 200, 'application/json'],
    [undefined, 200, 'application/json'],
    ['Application/JSON; charset=utf-8', 200, 'application/json'],
    ['text/event-stream', 200, 'text/event-stream'],
    ['application/json;q=0, */*', 200, 'text/event-stream'],
    ['text/html', 406, 'application/json'],
  ])('Accept: %s gets %i, as %s', async (accept, status, type) => {
    const headers = {
      ...callHeaders('pid'),
      'content-type': 'Application/Json; charset=UTF-8',
      ...(accept && { accept }),
    };
    expect(await raw(server.url, headers, callBody('pid'))).toMatchObject({
      status,
      headers: { 'content-type': type },
    });
  });

  test('a client that takes JSON alone gets no progress, and cannot listen', async () => {
    const headers = { accept: 'application/json' };
    const params = { name: 'sleep', arguments: { ms: 2, steps: 2 }, _meta: { ...META, progressToken: 1 } };
    expect(await (await post(server.url, 'tools/call', params, { headers })).json()).toHaveProperty('result');
    expect((await post(server.url, 'subscriptions/listen', { notifications: {} }, { headers })).status).toBe(406);
  });

  test('a trailing slash and a query are served; other paths are not', async () => {
    for (const suffix of ['/', '?a=1']) expect(await textOf(server.url + suffix, 'echo', { text: 'hi' })).toBe('hi');
    for (const path of ['/', '/other/mcp', '/%zz/mcp']) {
      expect((await callTool(new URL(path, server.url).href, 'pid')).status).toBe(404);
    }
  });
});
