/** Many clients of one bridge, and real servers behind it. */
import { fromUrl } from 'mcp-ferry';
import { expect, test } from 'vitest';
import { TestClient } from '../support/clients.js';
import { reference, serve } from '../support/processes.js';
import { BINDINGS, SdkServer } from '../support/servers.js';
import { bridge, child } from './support.js';

const HTTP_CLIENTS = ['modern-http', 'legacy-http', 'modern-http', 'legacy-sse'] as const;

// Fresh SDK clients number their requests and progress tokens alike.
test.each(BINDINGS)(
  'twenty clients of a %s server, with equal ids and prompts, each get only their own',
  async (binding) => {
    await using server = await SdkServer.start(binding);
    // With a child for each session there would be nothing to mix up.
    await using ferry = await bridge(
      binding.endsWith('stdio') ? child(server, { isolate: 'principal' }) : fromUrl(server.target[0] as string),
    );
    const names = Array.from({ length: 20 }, (_, index) => `client-${index}`);
    const clients = await Promise.all(
      names.map((name, index) => TestClient.connect(HTTP_CLIENTS[index % 4] as 'legacy-sse', ferry.url, { name })),
    );
    const gate = server.gate();
    const heard = names.map((): unknown[] => []);
    const progress = clients.map((client, index) =>
      client.call(
        'progress',
        { tag: names[index], gate: gate.path },
        { onprogress: ({ message }) => heard[index]?.push(message) },
      ),
    );
    await expect.poll(() => heard).toEqual(names.map((name) => [name, name, name]));
    gate.open();
    expect(await Promise.all(progress)).toEqual(names);

    await clients[0]?.call('elicit', { tag: 'first' });
    const answers = await Promise.all(clients.map((client) => client.json('elicit', { tag: 'same' })));
    expect(answers).toEqual(names.map((name) => ({ action: 'accept', content: { name } })));
    await Promise.all(clients.map((client, index) => client.call('elicit', { tag: names[index] })));
    expect(clients.map(({ asked }) => asked.slice(-2).map(({ message }) => message))).toEqual(
      names.map((name) => ['same', name]),
    );
    expect(clients.flatMap(({ asked }) => asked)).toHaveLength(41);

    const expected = [
      'elicit first',
      ...names.flatMap((name) => [`progress ${name}`, 'elicit same', `elicit ${name}`]),
    ];
    expect(server.journal().sort()).toEqual(expected.sort());
    await Promise.all(clients.map((client) => client[Symbol.asyncDispose]()));
  },
);

test('server-everything lists the same tools through the bridge as directly, for each set of capabilities', async () => {
  await using ferry = await serve(['--allow-client-roots', '--', ...reference('everything')]);
  const counts = new Set<number>();
  for (const capabilities of [{}, { elicitation: { form: {}, url: {} }, sampling: {}, roots: {} }]) {
    await using direct = await TestClient.connect('legacy-stdio', reference('everything'), { capabilities });
    await using legacy = await TestClient.connect('legacy-http', ferry.url, { capabilities });
    await using modern = await TestClient.connect('modern-http', ferry.url, { capabilities });
    const { tools } = await direct.sdk.listTools();
    counts.add(tools.length);
    expect((await legacy.sdk.listTools()).tools).toEqual(tools);
    // The modern era has no `execution`, and its SDK drops it.
    expect((await modern.sdk.listTools()).tools).toMatchObject(
      tools.map((tool) => (({ execution: _, ...rest }) => rest)(tool)),
    );
  }
  expect(counts.size).toBe(2);
});
