/** The bridge as a client of a modern remote: mirrored headers, and subscriptions that fail. */
import { fromUrl } from 'mcp-ferry';
import { describe, expect, test } from 'vitest';
import { TestClient } from '../support/clients.js';
import { answer, callTool, type Fields, MODERN, post } from '../support/wire.js';
import { Mock, type Reply } from './mock.js';
import { bridge } from './support.js';

const LISTEN = 'subscriptions/listen';

function tool(name: string, header: string, type = 'string'): Fields {
  return { name, inputSchema: { type: 'object', properties: { region: { type, 'x-mcp-header': header } } } };
}

describe('mirrored headers', () => {
  test('are built for a caller that sent none, and a tool that breaks the rules is left out', async () => {
    await using mock = await new Mock('modern').listen();
    mock.tools = [tool('good', 'Region'), tool('spaced', 'My Region'), tool('float', 'Region', 'number')];
    await using ferry = await bridge(fromUrl(mock.url));
    await using client = await TestClient.connect('legacy-http', ferry.url);
    await client.call('good', { region: 'eu' });
    expect(mock.all('tools/call')[0]?.headers).toMatchObject({
      'mcp-protocol-version': MODERN,
      'mcp-method': 'tools/call',
      'mcp-name': 'good',
      'mcp-param-region': 'eu',
    });
    expect(await client.tools()).toEqual(['good']);
    expect(ferry.logged.filter((line) => line.includes('left out'))).toEqual([
      expect.stringContaining('"spaced"'),
      expect.stringContaining('"float"'),
    ]);
  });

  test('are built afresh after -32020, once', async () => {
    await using mock = await new Mock('modern').listen();
    mock.tools = [tool('moved', 'Old')];
    await using ferry = await bridge(fromUrl(mock.url));
    await using client = await TestClient.connect('legacy-http', ferry.url);
    await client.call('moved', { region: 'eu' });
    mock.tools = [tool('moved', 'New')];
    mock.script = ({ method, headers }, reply) =>
      method === 'tools/call' &&
      headers['mcp-param-new'] !== 'eu' &&
      reply.json({ error: { code: -32020, message: 'Mismatch' } }, 400);
    expect(await client.call('moved', { region: 'eu' })).toBe('done');
    expect(mock.all('tools/call')).toHaveLength(3);
    await expect(client.call('moved', { region: 'us' })).rejects.toMatchObject({ code: -32020 });
    expect(mock.all('tools/call')).toHaveLength(5);
  });

  test("an unknown one is sent on, and the caller's other headers are not", async () => {
    await using mock = await new Mock('modern').listen();
    await using ferry = await bridge(fromUrl(mock.url), { token: 'callers-secret' });
    const headers = { authorization: 'Bearer callers-secret', cookie: 'callers-secret=1', 'mcp-param-tenant': 'acme' };
    expect((await callTool(ferry.url, 'any', {}, { headers })).status).toBe(200);
    expect(mock.all('tools/call')[0]?.headers['mcp-param-tenant']).toBe('acme');
    expect(JSON.stringify(mock.seen)).not.toContain('callers-secret');
  });
});

describe('subscriptions', () => {
  /** A mock that keeps each listen's stream, and announces a change on the latest one before it answers a call. */
  async function announcing(): Promise<Mock & { streams: Reply[]; refusals: number }> {
    const mock = Object.assign(await new Mock('modern').listen(), { streams: [] as Reply[], refusals: 0 });
    mock.script = ({ method, params }, reply) => {
      if (method === LISTEN && mock.refusals-- > 0) return reply.status(503);
      if (method === LISTEN) mock.streams.push(reply);
      if (method !== 'tools/call') return false;
      for (const stream of mock.streams.filter(({ raw }) => !raw.writableEnded)) {
        const _meta = { 'io.modelcontextprotocol/subscriptionId': stream.seen.id };
        stream.event({
          method: 'notifications/resources/updated',
          params: { ...(params?.arguments as Fields), _meta },
        });
      }
      return false;
    };
    return mock;
  }

  test('a stream that ends is open again before the next call runs', async () => {
    await using mock = await announcing();
    await using ferry = await bridge(fromUrl(mock.url));
    await using client = await TestClient.connect('modern-http', ferry.url);
    await client.watch('test://a');
    for (let count = 1; count <= 3; count++) {
      const { raw } = mock.streams.at(-1) as Reply;
      await new Promise((resolve) => raw.end(resolve));
      await client.tools();
      await client.call('touch', { uri: 'test://a' });
      await expect.poll(() => client.changes).toHaveLength(count);
    }
  });

  test('a refusal reaches the listener, and does not stick', async () => {
    await using mock = await announcing();
    await using ferry = await bridge(fromUrl(mock.url));
    mock.refusals = 1;
    const refused = await answer(post(ferry.url, LISTEN, { notifications: { toolsListChanged: true } }));
    expect(refused.error?.message).toMatch(/503/);
    await using client = await TestClient.connect('modern-http', ferry.url);
    await client.watch('test://a');
    mock.refusals = 2;
    mock.streams[0]?.raw.end();
    await expect.poll(() => mock.streams).toHaveLength(2);
    await client.call('touch', { uri: 'test://a' });
    await expect.poll(() => client.changes).toEqual(['test://a']);
  });

  test.each(['modern-http', 'legacy-http'] as const)(
    'a change that matches two subscriptions reaches a %s client once',
    async (binding) => {
      await using mock = await announcing();
      await using ferry = await bridge(fromUrl(mock.url));
      await using other = await TestClient.connect('modern-http', ferry.url);
      await using client = await TestClient.connect(binding, ferry.url);
      await other.watch('test://dir');
      await client.watch('test://dir', 'test://dir/file');
      for (const uri of ['test://dir/file', 'test://dir/other', 'test://dir/file']) await client.call('touch', { uri });
      await expect.poll(() => other.changes).toHaveLength(3);
      await expect
        .poll(() => client.changes.toSorted())
        .toEqual(['test://dir/file', 'test://dir/file', 'test://dir/other']);
    },
  );
});
