/** What ends by itself after a long wait, or with its last user. The bridge is in this process, so its clock can be moved. */
import { fromCommand } from 'mcp-ferry';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { form } from '../fixtures/sdk/catalog.js';
import { fixture } from '../support/processes.js';
import { SdkServer } from '../support/servers.js';
import { type Fields, messages, post } from '../support/wire.js';
import { accepting, type Bridged, bridge, child, round } from './support.js';

beforeEach(() => void vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'], shouldAdvanceTime: true }));
afterEach(() => void vi.useRealTimers());

function scripted(): Promise<Bridged> {
  const [command, ...args] = fixture('scripted', 'legacy') as [string];
  return bridge(fromCommand(command, args, { maxChildren: 1 }));
}

test('a parked call is kept for ten minutes, and then lets its child go', async () => {
  await using ferry = await scripted();
  const params = { name: 'ask', arguments: form('?') };
  const [early, late] = [await round(ferry.url, params), await round(ferry.url, params)];
  vi.advanceTimersByTime(480_000);
  expect((await round(ferry.url, accepting(params, early, 'Ann'))).text).toMatch(/Ann/);
  expect((await round(ferry.url, { name: 'pid' }, { user: 'bob' })).error?.message).toMatch(/--max-children/);
  vi.advanceTimersByTime(120_000);
  expect((await round(ferry.url, accepting(params, late, 'Ann'))).error?.message).toMatch(/expired/);
  expect((await round(ferry.url, { name: 'pid' }, { user: 'bob' })).text).toMatch(/^\d+$/);
});

test('an ask beside a call that does not end is refused, and that call goes on', async () => {
  await using server = await SdkServer.start('legacy-stdio');
  await using ferry = await bridge(child(server));
  const gate = server.gate();
  const bystander = round(ferry.url, { name: 'progress', arguments: { tag: 'long', gate: gate.path } });
  await expect.poll(() => server.journal()).toContain('progress long');
  // The first is new and holds the turn, but only for its trial.
  const asker = round(ferry.url, { name: 'elicit', arguments: { tag: 'waits' } });
  await expect.poll(() => server.journal()).toContain('elicit waits');
  // The child answers in order, so its ask has arrived once a later call has ended.
  await round(ferry.url, { name: 'echo', arguments: { text: '' } });
  vi.advanceTimersByTime(30_000);
  expect((await asker).error?.message).toMatch(/2 calls are in flight/);
  gate.open();
  expect(await bystander).toMatchObject({ text: 'long', asks: {} });
});

test('a resource is unsubscribed with its last listener, though the lists are still followed', async () => {
  await using ferry = await scripted();
  const notifications = { toolsListChanged: true, resourceSubscriptions: ['test://a'] };
  const stream = messages(await post(ferry.url, 'subscriptions/listen', { notifications }));
  await stream.next();
  const state = async (): Promise<Fields> =>
    JSON.parse((await round(ferry.url, { name: 'state' }, { capabilities: {} })).text as string);
  expect(await state()).toMatchObject({ subscribed: ['test://a'] });
  await stream.return(undefined);
  await expect.poll(state).toMatchObject({ subscribed: [] });
});
