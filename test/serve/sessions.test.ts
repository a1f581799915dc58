import { describe, expect, test } from 'vitest';
import { all, events, initialize, nextWith, rpc, toolCall, WireSession } from '../support/session.js';
import { living } from '../support/system.js';
import { answer, callTool, MODERN, messages } from '../support/wire.js';
import { ERAS, serveScripted, shared } from './scripted.js';

const REVISIONS = ['2025-03-26', '2025-06-18', '2025-11-25'];
const PING = rpc(1, 'ping');
const stateOf = async (session: WireSession): Promise<unknown> => JSON.parse(await session.call('state'));

describe.each(ERAS)('legacy Streamable HTTP over a %s child', (era) => {
  const server = shared(era);

  test.each(REVISIONS)('a session of %s, from initialize to DELETE', async (version) => {
    const session = await WireSession.open(server.url, version);
    expect(session.headers['mcp-session-id']).toMatch(/^[!-~]{32,}$/);
    expect(await answer(session.post(PING))).toEqual({ status: 200, jsonrpc: '2.0', id: 1, result: {} });
    expect(await answer(session.post(rpc(2, 'no/such')))).toMatchObject({ status: 200, error: { code: -32601 } });
    expect((await session.post(rpc(undefined, 'notifications/custom'))).status).toBe(202);
    const streamed = await all(events(await session.post(toolCall(3, 'sleep', { ms: 1, steps: 1 }, 't'))));
    // An event with no data primes the client, and breaks those of earlier revisions.
    expect(streamed.some(({ data }) => data === '')).toBe(version === '2025-11-25');
    expect(streamed.filter(({ message }) => message)).toMatchObject([
      { id: expect.any(String), message: { params: { progressToken: 't', progress: 1 } } },
      { id: expect.any(String), message: { id: 3, result: { content: [{ text: 'slept' }] } } },
    ]);
    expect((await session.delete()).status).toBe(200);
    for (const late of [session.post(PING), session.get(), session.delete()]) expect((await late).status).toBe(404);
  });

  test('a request with no session, or with a version that is not supported, gets 400', async () => {
    await using session = await WireSession.open(server.url);
    expect((await session.post(PING, { 'mcp-protocol-version': '1999-01-01' })).status).toBe(400);
    for (const headers of [{}, { 'mcp-protocol-version': '2025-11-25' }] as Record<string, string>[]) {
      const reply = await answer(new WireSession(server.url, headers).post(PING));
      expect(reply).toMatchObject({ status: 400, error: { message: expect.stringContaining('initialize') } });
    }
  });

  test('two calls each have their progress on their own stream', async () => {
    await using session = await WireSession.open(server.url);
    const one = async (tag: string): Promise<void> => {
      const received = await all(messages(await session.post(toolCall(tag, 'sleep', { ms: 40, steps: 2, tag }, tag))));
      const progress = { params: { progressToken: tag, message: tag } };
      expect(received).toMatchObject([progress, progress, { id: tag }]);
    };
    await Promise.all([one('a'), one('b')]);
  });

  test('a change waits for the GET stream, and a second GET takes over from the first', async () => {
    await using session = await WireSession.open(server.url);
    await session.post(rpc(1, 'resources/subscribe', { uri: 'file:///a' }));
    await session.call('change', { what: 'file:///a' });
    const first = events(await session.get());
    expect((await nextWith(first, 'message')).message?.params).toEqual({ uri: 'file:///a' });
    const second = events(await session.get());
    await session.call('change', { what: 'tools' });
    expect((await nextWith(second, 'message')).message?.method).toBe('notifications/tools/list_changed');
    expect((await all(first)).filter(({ message }) => message)).toEqual([]);
  });

  test('notifications/cancelled stops a call, whose stream ends with no response', async () => {
    await using session = await WireSession.open(server.url);
    const sent = session.post(toolCall(5, 'sleep', { tag: 'withdrawn' }));
    await expect.poll(() => stateOf(session)).toMatchObject({ running: 1 });
    await session.post(rpc(undefined, 'notifications/cancelled', { requestId: 5 }));
    expect([(await sent).status, await all(messages(await sent))]).toEqual([200, []]);
    await expect.poll(() => stateOf(session)).toMatchObject({ running: 0, cancelled: ['withdrawn'] });
  });

  test('DELETE answers the calls in flight with an error', async () => {
    const session = await WireSession.open(server.url);
    const sent = answer(session.post(toolCall(5, 'sleep')));
    await expect.poll(() => stateOf(session)).toMatchObject({ running: 1 });
    await session.delete();
    expect(await sent).toMatchObject({ id: 5, error: { message: 'The client ended the session' } });
  });

  test('2025-03-26 takes batches, and answers each request in one', async () => {
    await using session = await WireSession.open(server.url, '2025-03-26');
    const note = rpc(undefined, 'notifications/custom');
    const batch = [toolCall('a', 'echo', { text: 'hi' }), note, { id: 'b' }, initialize('2025-03-26')];
    const responses = await (await session.post(batch, { accept: 'application/json' })).json();
    expect(responses).toMatchObject([
      { id: 'b', error: {} },
      { id: 0, error: {} },
      { id: 'a', result: {} },
    ]);
    expect((await session.post([note, note])).status).toBe(202);
    const statusOf = async (size: number): Promise<number> =>
      (await answer(session.post(Array(size).fill(PING)))).status;
    expect([await statusOf(0), await statusOf(1000), await statusOf(1001)]).toEqual([400, 200, 400]);
  });

  test('later revisions refuse a batch', async () => {
    await using session = await WireSession.open(server.url, '2025-06-18');
    expect(await answer(session.post([PING]))).toMatchObject({ status: 400, error: { code: -32600 } });
  });
});

describe('under limits', () => {
  const server = shared('legacy', ['--max-sessions', '2', '--max-message', '100kB']);

  test('at the cap, the longest idle session makes room; if none is idle, a new one gets 503', async () => {
    await using first = await WireSession.open(server.url);
    const second = await WireSession.open(server.url);
    await first.call('pid');
    await using third = await WireSession.open(server.url);
    expect((await second.post(PING)).status).toBe(404);
    const streams = [await first.get(), await third.get()];
    const refusal = await new WireSession(server.url).post(initialize('2025-11-25'));
    expect([refusal.status, refusal.headers.get('retry-after')]).toEqual([503, '5']);
    expect(streams.map(({ status }) => status)).toEqual([200, 200]);
  });

  test("a batch's responses together are bounded by --max-message", async () => {
    await using session = await WireSession.open(server.url, '2025-03-26');
    const batch = [1, 2].map((id) => toolCall(id, 'big', { size: 60_000 }));
    expect(await (await session.post(batch, { accept: 'application/json' })).json()).toMatchObject([
      { id: 1, result: {} },
      { id: 2, error: { message: expect.stringContaining('--max-message') } },
    ]);
  });

  test('an ask comes on the stream of its call when no GET stream is open, and a broken answer fails it', async () => {
    await using session = await WireSession.open(server.url, '2025-11-25', { sampling: {} });
    for (const [result, heard] of [
      [{ said: 'yes' }, '"said":"yes"'],
      [null, 'must be an object'],
    ]) {
      const stream = messages(await session.post(toolCall(1, 'ask', { method: 'sampling/createMessage' })));
      const { id } = (await stream.next()).value;
      expect((await session.post({ jsonrpc: '2.0', id, result })).status).toBe(result ? 202 : 400);
      expect((await stream.next()).value.result.content[0].text).toContain(heard);
    }
  });
});

test('an idle session ends with its child; one with a stream open stays', async () => {
  await using ferry = await serveScripted('legacy', ['--session-idle', '2s']);
  const kept = await WireSession.open(ferry.url);
  const stream = await kept.get();
  const idle = await WireSession.open(ferry.url);
  const pid = Number(await idle.call('pid'));
  await expect.poll(() => living([pid]), { interval: 250 }).toEqual([]);
  expect([(await idle.post(PING)).status, (await kept.post(PING)).status, stream.status]).toEqual([404, 200, 200]);
});

test('--modern-only tells initialize what is supported, and has no sessions and no /sse', async () => {
  await using ferry = await serveScripted('legacy', ['--modern-only']);
  const client = new WireSession(ferry.url, { 'mcp-session-id': 'any' });
  const response = await client.post(initialize('2025-11-25'));
  expect(response.headers.has('mcp-session-id')).toBe(false);
  expect(await answer(response)).toMatchObject({ status: 400, error: { code: -32022, data: { supported: [MODERN] } } });
  expect([(await client.get()).status, (await client.delete()).status]).toEqual([405, 405]);
  expect((await fetch(new URL('/sse', ferry.url))).status).toBe(404);
  expect((await callTool(ferry.url, 'pid')).status).toBe(200);
});
