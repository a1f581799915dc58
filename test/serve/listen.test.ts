import { describe, expect, test } from 'vitest';
import { all } from '../support/session.js';
import { callTool, type Fields, messages, post, type RpcMessage } from '../support/wire.js';
import { ERAS, shared, stateOf, textOf } from './scripted.js';

const URI = 'file:///watched';
const tag = (id: string): Fields => ({ 'io.modelcontextprotocol/subscriptionId': id });

describe.each(ERAS)('subscriptions/listen over a %s child', (era) => {
  const server = shared(era);

  async function listen(id: string, notifications: Fields): Promise<AsyncGenerator<RpcMessage>> {
    const stream = messages(await post(server.url, 'subscriptions/listen', { notifications }, { id }));
    expect((await stream.next()).value).toEqual({
      jsonrpc: '2.0',
      method: 'notifications/subscriptions/acknowledged',
      params: { notifications, _meta: tag(id) },
    });
    return stream;
  }

  async function subscriptions(): Promise<number> {
    const { listens, subscribed } = await stateOf(server.url);
    return listens + subscribed.length;
  }

  test('many listeners share one upstream subscription, which ends with the last', async () => {
    const before = await subscriptions();
    const ids = Array.from({ length: 10 }, (_, index) => `listener-${index}`);
    const streams = await Promise.all(ids.map((id) => listen(id, { resourceSubscriptions: [URI] })));
    expect(await subscriptions()).toBe(before + 1);
    await textOf(server.url, 'change', { what: URI });
    for (const [index, stream] of streams.entries()) {
      expect((await stream.next()).value.params).toEqual({ uri: URI, _meta: tag(ids[index] as string) });
      await stream.return(undefined);
    }
    await expect.poll(subscriptions).toBe(before);
  });

  test('a change that the server announces at once follows the acknowledgment', async () => {
    const before = await subscriptions();
    const stream = await listen('eager', { resourceSubscriptions: ['test://eager'] });
    expect((await stream.next()).value.params).toEqual({ uri: 'test://eager', _meta: tag('eager') });
    await stream.return(undefined);
    await expect.poll(subscriptions).toBe(before);
  });

  test('a change to a part of a resource is heard, however long its URI', async () => {
    const stream = await listen('parent', { resourceSubscriptions: [URI] });
    const uri = `${URI}${'/a'.repeat(1e6)}`;
    await textOf(server.url, 'change', { what: URI, as: uri });
    expect((await stream.next()).value.params).toEqual({ uri, _meta: tag('parent') });
    await stream.return(undefined);
  });

  test('a subscription outlives a crash', async () => {
    const stream = await listen('kept', { resourceSubscriptions: [URI] });
    await callTool(server.url, 'crash');
    await textOf(server.url, 'change', { what: URI });
    expect((await stream.next()).value.params).toEqual({ uri: URI, _meta: tag('kept') });
    await stream.return(undefined);
  });

  test('each listener gets what it asked for, once, and a result at shutdown', async () => {
    const tools = await listen('tools', { toolsListChanged: true });
    const others = await listen('others', { promptsListChanged: true, resourceSubscriptions: [URI] });
    for (const what of ['resources', 'tools', 'file:///other', 'prompts', URI])
      await textOf(server.url, 'change', { what });
    server.ferry.process.kill('SIGTERM');
    expect(await all(tools)).toMatchObject([
      { method: 'notifications/tools/list_changed', params: { _meta: tag('tools') } },
      { id: 'tools', result: { resultType: 'complete', _meta: tag('tools') } },
    ]);
    expect(await all(others)).toMatchObject([
      { method: 'notifications/prompts/list_changed', params: { _meta: tag('others') } },
      { method: 'notifications/resources/updated', params: { uri: URI } },
      { id: 'others', result: { resultType: 'complete' } },
    ]);
    expect(await server.ferry.exited).toBe(0);
  });
});
