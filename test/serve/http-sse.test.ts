import { describe, expect, test } from 'vitest';
import { events, initialize, nextWith, rpc, type StreamEvent, toolCall, WireSession } from '../support/session.js';
import { living } from '../support/system.js';
import { answer } from '../support/wire.js';
import { ERAS, shared } from './scripted.js';

describe.each(ERAS)('HTTP+SSE over a %s child', (era) => {
  const server = shared(era, ['--keep-alive', '200ms', '--max-sessions', '1']);

  async function open(path: string): Promise<[AsyncGenerator<StreamEvent>, WireSession]> {
    const url = new URL(path, server.url);
    const stream = events(await fetch(url));
    const { event, data } = await nextWith(stream, 'event');
    expect([event, data]).toEqual(['endpoint', expect.stringMatching(/^(\.\.\/)?messages\?sessionId=/)]);
    return [stream, new WireSession(new URL(data as string, url).href)];
  }

  test.each(['/sse', '/sse/'])('a session of 2024-11-05 at %s lasts as long as its stream', async (path) => {
    const [stream, client] = await open(path);
    const next = async (): Promise<StreamEvent['message']> => (await nextWith(stream, 'message')).message;
    expect((await client.post(initialize('2024-11-05'))).status).toBe(202);
    expect(await next()).toMatchObject({ id: 0, result: { protocolVersion: '2024-11-05' } });
    await client.post(rpc(undefined, 'notifications/initialized'));
    expect((await stream.next()).value).toEqual({});
    expect((await fetch(new URL(path, server.url))).status).toBe(503);

    await client.post(toolCall(1, 'sleep', { ms: 1, steps: 1 }, 't'));
    expect([await next(), await next()]).toMatchObject([{ params: { progressToken: 't' } }, { id: 1, result: {} }]);
    expect(await answer(client.post({ id: 2, method: 'ping' }))).toMatchObject({ status: 400, id: 2 });
    await client.post(toolCall(3, 'pid'));
    const pid = Number((await next())?.result?.content?.[0]?.text);

    await stream.return(undefined);
    await expect.poll(async () => (await client.post(rpc(undefined, 'notifications/custom'))).status).toBe(404);
    // A legacy child is the session's own; a modern one is shared.
    await expect.poll(() => living([pid])).toEqual(era === 'legacy' ? [] : [pid]);
  });

  test('POST to /sse gets the 405 that makes a client fall back', async () => {
    expect((await new WireSession(new URL('/sse', server.url).href).post(initialize('2025-11-25'))).status).toBe(405);
  });
});
