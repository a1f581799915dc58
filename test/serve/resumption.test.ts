import { expect, test } from 'vitest';
import { all, events, nextWith, rpc, toolCall, WireSession } from '../support/session.js';
import { answer, messages } from '../support/wire.js';
import { shared } from './scripted.js';

const server = shared('legacy');
const stateOf = async (session: WireSession): Promise<unknown> => JSON.parse(await session.call('state'));

/** Starts a call that waits for `release`, cuts its stream at the first event, and gives that event's id. */
async function cutOff(session: WireSession, id: string, args = {}): Promise<string> {
  const stream = events(await session.post(toolCall(id, 'sleep', { tag: id, ...args }, id)));
  const first = await nextWith(stream, 'id');
  await stream.return(undefined);
  return first.id as string;
}

test('a cut stream cancels nothing, and is resumed with its own events alone, under ids that never repeat', async () => {
  await using session = await WireSession.open(server.url);
  const ids = [await cutOff(session, 'a', { steps: 2 }), await cutOff(session, 'b', { steps: 2 })];
  expect(await stateOf(session)).toMatchObject({ running: 2, cancelled: [] });
  const resumed = events(await session.get(ids[0]));
  const received = [await nextWith(resumed, 'id'), await nextWith(resumed, 'id'), await nextWith(resumed, 'id')];
  await session.call('release');
  received.push(...(await all(resumed)).filter(({ id }) => id));
  expect(received.map(({ message }) => message)).toMatchObject([
    undefined,
    { params: { progressToken: 'a', progress: 1 } },
    { params: { progressToken: 'a', progress: 2 } },
    { id: 'a', result: { content: [{ text: 'a' }] } },
  ]);
  expect(new Set([...ids, ...received.map(({ id }) => id)]).size).toBe(6);
  expect(await all(messages(await session.get(received[2]?.id)))).toMatchObject([{ id: 'a' }]);
  expect((await session.get(received[3]?.id)).status).toBe(204);
});

test('a quiet call is given an id, and its response outlasts a flood that the buffer cannot hold', async () => {
  await using session = await WireSession.open(server.url);
  const tag = 'x'.repeat(3e6);
  const id = await cutOff(session, 'quiet', { tag });
  // A round trip, so that the cut has been seen.
  await stateOf(session);
  await session.call('release');
  await session.call('flood', { count: 3000, size: 1000, method: 'notifications/custom' });
  expect((await answer(session.get(id))).result?.content?.[0]?.text.length).toBe(tag.length);
  const backlog = events(await session.get());
  const oldest = (await nextWith(backlog, 'message')).message?.params?.progress as number;
  expect(3000 - oldest).toSatisfy((kept: number) => kept > 500 && kept < 1048);
});

test('the GET stream is resumed after the last event that the client saw', async () => {
  await using session = await WireSession.open(server.url);
  const stream = events(await session.get());
  for (const what of ['tools', 'prompts']) await session.call('change', { what });
  const { id } = await nextWith(stream, 'message');
  await stream.return(undefined);
  const next = await nextWith(events(await session.get(id)), 'message');
  expect(next.message?.method).toBe('notifications/prompts/list_changed');
});

test('a cancelled call tells a client that comes back that its stream is over', async () => {
  await using session = await WireSession.open(server.url);
  const id = await cutOff(session, 'gone');
  await session.post(rpc(undefined, 'notifications/cancelled', { requestId: 'gone' }));
  expect((await session.get(id)).status).toBe(204);
});

test("an id that never was, or is another session's, is refused", async () => {
  await using owner = await WireSession.open(server.url);
  await using other = await WireSession.open(server.url);
  for (const id of [await cutOff(owner, 'own'), 'nonsense']) expect((await other.get(id)).status).toBe(400);
});
