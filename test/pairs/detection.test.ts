import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fromCommand, fromUrl } from 'mcp-ferry';
import { describe, expect, test } from 'vitest';
import { TestClient } from '../support/clients.js';
import { fixture, folder } from '../support/processes.js';
import { SdkServer } from '../support/servers.js';
import { callTool } from '../support/wire.js';
import { Mock } from './mock.js';
import { bridge } from './support.js';

describe('a child', () => {
  test.concurrent.for([
    ['ignores', 'legacy'],
    ['exits', 'legacy'],
    ['refuses', 'legacy'],
    ['sleeps', 'legacy'],
    ['sleeps', 'modern'],
  ] as const)('that %s at the probe is found to be %s', async ([manner, era], { expect }) => {
    await using client = await TestClient.through('modern', [
      '--',
      ...fixture('reluctant', manner, ...fixture('scripted', era)),
    ]);
    const { params } = await client.json<{ params: { _meta?: object } }>('line');
    expect('io.modelcontextprotocol/protocolVersion' in (params._meta ?? {})).toBe(era === 'modern');
  });

  test.each([
    ['legacy', 'modern'],
    ['modern', 'legacy'],
  ])('that comes back %s to %s is detected again', async (before, after) => {
    using files = folder();
    const era = join(files.path, 'era');
    writeFileSync(era, before);
    await using ferry = await bridge(
      fromCommand('sh', ['-c', 'exec "$1" "$2" "$(cat "$0")"', era, ...fixture('scripted')]),
    );
    await using legacy = await TestClient.connect('legacy-http', ferry.url);
    await using modern = await TestClient.connect('modern-http', ferry.url);
    writeFileSync(era, after);
    for (const client of [legacy, modern]) {
      // The spare was started before the change.
      const isModern = async (): Promise<boolean> => {
        await client.call('crash').catch(() => {});
        return (await client.call('line')).includes('protocolVersion');
      };
      await expect.poll(isModern).toBe(after === 'modern');
    }
  });
});

describe('a remote', () => {
  test('is followed through upgrades and back, with subscriptions, by clients that see nothing of it', async () => {
    await using server = await SdkServer.start('legacy-sse');
    await using ferry = await bridge(fromUrl(server.target[0] as string));
    await using legacy = await TestClient.connect('legacy-http', ferry.url);
    await using modern = await TestClient.connect('modern-http', ferry.url);
    await using local = await TestClient.through('modern', server.target);
    const clients = [legacy, modern, local];
    for (const [index, client] of clients.entries()) await client.watch(`test://${index}`);
    for (const binding of ['legacy-http', 'modern-http', 'legacy-http'] as const) {
      await server.restart(binding);
      for (const [index, client] of clients.entries()) {
        const header = binding === 'modern-http' ? 'eu' : undefined;
        expect(await client.json('region', { region: 'eu', tag: `${binding} ${index}` })).toEqual({
          region: 'eu',
          header,
        });
      }
    }
    expect(server.journal()).toHaveLength(9);
    for (const [index, client] of clients.entries()) {
      const uri = `test://${index}`;
      await expect.poll(() => client.call('change', { what: [uri] }).then(() => client.changes)).toContain(uri);
    }
  });

  test('that is upgraded and not yet ready keeps its subscribers', async () => {
    const before = await new Mock('legacy').listen();
    const { port } = before;
    await using ferry = await bridge(fromUrl(before.url));
    await using client = await TestClient.connect('modern-http', ferry.url);
    await client.watch('test://kept');
    await before[Symbol.asyncDispose]();
    let listens = 0;
    await using after = await new Mock('modern', ({ method, params, id, headers }, reply) => {
      if (headers['mcp-session-id']) return reply.status(404);
      if (method !== 'subscriptions/listen') return false;
      if (++listens <= 2) return reply.status(503);
      const _meta = { 'io.modelcontextprotocol/subscriptionId': id };
      reply.event({ method: 'notifications/subscriptions/acknowledged', params: { ...params, _meta } });
      return reply.event({ method: 'notifications/resources/updated', params: { uri: 'test://kept', _meta } });
    }).listen(port);
    await expect.poll(() => client.call('any').catch(() => '')).toBe('done');
    await expect.poll(() => client.changes).toContain('test://kept');
    expect(after.all('subscriptions/listen').length).toBeGreaterThan(2);
  });

  test.each(['modern-http', 'legacy-http', 'legacy-sse'] as const)(
    'on %s that is down gives an error, and is ready again with no call',
    async (binding) => {
      await using server = await SdkServer.start(binding);
      await server.stop();
      await using ferry = await bridge(fromUrl(server.target[0] as string));
      const ready = async (): Promise<number> => (await fetch(new URL('/readyz', ferry.url))).status;
      expect(await callTool(ferry.url, 'echo')).toMatchObject({ status: 502, error: { data: { mayHaveRun: false } } });
      expect(await ready()).toBe(503);
      await server.restart();
      await expect.poll(ready).toBe(200);
      expect((await callTool(ferry.url, 'echo', { text: 'up' })).status).toBe(200);
    },
  );
});
