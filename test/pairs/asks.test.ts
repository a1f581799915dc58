/** A legacy child's asks, which name no call, on their way to modern clients. */
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { form, sample } from '../fixtures/sdk/catalog.js';
import { SdkServer } from '../support/servers.js';
import type { Fields } from '../support/wire.js';
import { accepting, type Bridged, bridge, child, type Round, round } from './support.js';

let server: SdkServer;
let ferry: Bridged;

beforeAll(async () => {
  server = await SdkServer.start('legacy-stdio');
  ferry = await bridge(child(server));
});

afterAll(async () => {
  await ferry.close();
  await server[Symbol.asyncDispose]();
});

const prompts = ({ asks }: Round): unknown[] => Object.values(asks).map(({ params }) => params.message);
const began = (line: string): Promise<void> => expect.poll(() => server.journal()).toContain(line);
const asking = (tag: string, gate?: string): Fields => ({
  name: 'ask',
  arguments: { tag, gate, asks: { one: form(tag) } },
});

/** A principal whose child has seen these tools end with no ask, so that they take no turns. */
async function unwary(user: string): Promise<(params: Fields, signal?: AbortSignal) => Promise<Round>> {
  const call = (params: Fields, signal?: AbortSignal): Promise<Round> => round(ferry.url, params, { user, signal });
  await call({ name: 'ask' });
  await call({ name: 'progress' });
  return call;
}

describe('elimination', () => {
  test('an ask waits until the other calls have ended, and goes to the one that is left', async () => {
    const call = await unwary('eliminates');
    const gate = server.gate();
    const bystander = call({ name: 'progress', arguments: { tag: 'bystander', gate: gate.path } });
    await began('progress bystander');
    const asker = call(asking('asker'));
    await began('ask asker');
    gate.open();
    expect(await bystander).toMatchObject({ text: 'bystander', asks: {} });
    expect(prompts(await asker)).toEqual(['asker']);
  });

  test('two asks at once are both refused, and from then on the tool takes turns', async () => {
    const call = await unwary('collides');
    const gate = server.gate();
    const calls = ['a', 'b'].map((tag) => call(asking(tag, gate.path)));
    await began('ask a');
    await began('ask b');
    gate.open();
    for (const { error } of await Promise.all(calls)) expect(error?.message).toMatch(/2 calls are in flight/);
    const again = await Promise.all(['c', 'd', 'e'].map((tag) => call(asking(tag))));
    expect(again.map(prompts)).toEqual([['c'], ['d'], ['e']]);
  });

  test("a cancelled call's ask does not go to the call that is left", async () => {
    const call = await unwary('cancels');
    const gate = server.gate();
    const bystander = call({ name: 'progress', arguments: { tag: 'innocent', gate: gate.path } });
    await began('progress innocent');
    const controller = new AbortController();
    const asker = call(asking('secret'), controller.signal).catch(() => {});
    await began('ask secret');
    // The child answers in order, so its ask has arrived once a later call has ended.
    await call({ name: 'progress' });
    controller.abort();
    await asker;
    // Long enough for the cancelled call to be forgotten. It is something not happening that is checked.
    await sleep(1500);
    gate.open();
    expect(await bystander).toMatchObject({ text: 'innocent', asks: {} });
  });
});

describe('a parked call', () => {
  const INVALID = { code: -32602, message: expect.stringContaining('requestState') };

  test('is found only by its principal, with its params, once', async () => {
    const params = { name: 'elicit', arguments: { tag: 'parked' } };
    const first = await round(ferry.url, params, { user: 'ann' });
    const retry = accepting(params, first, 'Ann');
    expect((await round(ferry.url, retry, { user: 'bob' })).error).toMatchObject(INVALID);
    expect((await round(ferry.url, { ...retry, arguments: { tag: 'other' } }, { user: 'ann' })).error).toMatchObject(
      INVALID,
    );
    expect(
      (await round(ferry.url, { ...retry, requestState: `${first.requestState}0` }, { user: 'ann' })).error,
    ).toMatchObject(INVALID);
    const twins = await Promise.all([1, 2].map(() => round(ferry.url, retry, { user: 'ann' })));
    expect(twins.flatMap(({ text }) => text ?? [])).toEqual(['{"action":"accept","content":{"name":"Ann"}}']);
    expect(twins.flatMap(({ error }) => error ?? [])).toMatchObject([INVALID]);
    expect(server.journal().filter((line) => line.startsWith('elicit'))).toEqual(['elicit parked']);
  });

  test('asks again for an answer that is missing, and keeps unknown _meta', async () => {
    const second = form('second');
    const asks = { a: form('first'), b: { ...second, params: { ...second.params, _meta: { 'example.com/x': 1 } } } };
    const params = { name: 'ask', arguments: { asks } };
    const first = await round(ferry.url, params, { user: 'ann' });
    const [key] = Object.keys(first.asks) as [string];
    const again = await round(
      ferry.url,
      { ...accepting(params, first, ''), inputResponses: { [key]: { action: 'decline' } } },
      { user: 'ann' },
    );
    expect(Object.values(again.asks)).toMatchObject([{ params: { message: 'second', _meta: { 'example.com/x': 1 } } }]);
    const { text } = await round(ferry.url, accepting(params, again, 'B'), { user: 'ann' });
    expect(JSON.parse(text as string)).toEqual({
      a: { action: 'decline' },
      b: { action: 'accept', content: { name: 'B' } },
    });
  });
});

describe('errors', () => {
  const call = (params: Fields, capabilities?: Fields): Promise<Round> =>
    round(ferry.url, params, { user: 'ann', capabilities });
  const link = { mode: 'url', url: 'https://example.com/login', message: 'Log in' };
  const needsLink = {
    name: 'fail',
    arguments: { code: -32042, data: { elicitations: [{ ...link, elicitationId: 'e' }] } },
  };

  test.each([
    [sample('hi'), { sampling: {} }],
    [{ method: 'elicitation/create', params: link }, { elicitation: { url: {} } }],
  ])('an ask that the client has not declared names the capability', async (ask, requiredCapabilities) => {
    const { error } = await call({ name: 'ask', arguments: { asks: { ask } } }, { elicitation: {} });
    expect(error).toMatchObject({ code: -32021, data: { requiredCapabilities } });
  });

  test('-32042 becomes a URL elicitation, and a refusal does not run the call again', async () => {
    const first = await call(needsLink);
    expect(Object.values(first.asks)).toEqual([{ method: 'elicitation/create', params: link }]);
    const inputResponses = { [Object.keys(first.asks)[0] as string]: { action: 'decline' } };
    expect((await call({ ...needsLink, inputResponses })).error?.message).toMatch(/declined/);
    expect((await call(needsLink, { elicitation: {} })).error?.code).toBe(-32021);
  });

  test.each([
    [-32002, -32602],
    [-32020, -32603],
    [-32021, -32603],
    [-32022, -32603],
    [-32001, -32001],
  ])('%i arrives as %i', async (code, modern) => {
    expect((await call({ name: 'fail', arguments: { code } })).error?.code).toBe(modern);
  });
});
