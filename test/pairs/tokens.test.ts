/** Tokens expire, so the requests that the bridge makes by itself must carry the latest caller's. */
import { expect, test } from 'vitest';
import { Bridge } from '../../src/eras/bridge.js';
import { Json } from '../../src/json/json.js';
import { Cancel } from '../../src/protocol/cancel.js';
import type { Link } from '../../src/protocol/link.js';
import { newRequest, resultResponse } from '../../src/protocol/message.js';
import { type Context, NO_PEER, ownCall, type Session } from '../../src/protocol/service.js';

const GREETING = { protocolVersion: '2025-11-25', capabilities: { resources: { subscribe: true } } };
const log = { debug() {}, info() {}, warn() {}, error() {} };
const context: Context = { log, maxMessage: 1e6, local: false, instance: 'test', trace: undefined, gates: [] };

test.each(['legacy', 'modern'])("a %s client's subscription is restored with its latest token", async (era) => {
  const sent: string[] = [];
  let closed = new Cancel();
  const open = (): Link => {
    const own = new Cancel();
    closed = own;
    return {
      peer: NO_PEER,
      closed: own,
      notify() {},
      close: async () => own.fire(),
      async request({ method }, { principal }) {
        sent.push(`${method} ${principal.token}`);
        return resultResponse(method === 'initialize' ? GREETING : {});
      },
    };
  };
  const bridge = new Bridge({ kind: 'remote', open }, context);
  const ended = new Cancel();
  const ann = (token: string) => ({ id: 'ann', scopes: [], token });
  const session: Session | undefined =
    era === 'legacy'
      ? { id: '1', principal: ann('old'), peer: NO_PEER, closed: ended, asking: () => false }
      : undefined;
  const send = (token: string, method: string, params = {}): Promise<unknown> =>
    bridge.request(newRequest(method, Json.of(params)), { ...ownCall(ann(token), ended), session });

  if (session) {
    await send('old', 'initialize');
    await send('old', 'resources/subscribe', { uri: 'test://a' });
  } else
    send('old', 'subscriptions/listen', { notifications: { resourceSubscriptions: ['test://a'] } }).catch(() => {});
  await expect.poll(() => sent).toContain('resources/subscribe old');
  await send('new', 'prompts/list');
  sent.length = 0;
  closed.fire('The server has restarted');
  await expect.poll(() => sent).toContain('resources/subscribe new');
  expect(sent.filter((line) => line.endsWith('old'))).toEqual([]);
  ended.fire();
  await bridge.close();
});
