/** One suite over every pair of a client's binding and a server's. No option names an era or a transport. */
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { TestClient } from '../support/clients.js';
import { FERRY, type Listening, serve } from '../support/processes.js';
import { BINDINGS, SdkServer } from '../support/servers.js';

const NOTE = 'test://note';
const LAST = 'test://last';

describe.each(BINDINGS)('a %s server', (serverBinding) => {
  let server: SdkServer;
  let ferry: Listening;

  beforeAll(async () => {
    server = await SdkServer.start(serverBinding);
    ferry = await serve(['--allow-client-roots', ...server.target]);
  });

  afterAll(async () => {
    await ferry[Symbol.asyncDispose]();
    await server[Symbol.asyncDispose]();
  });

  describe.each(BINDINGS)('and a %s client', (tag) => {
    let client: TestClient;
    const runs = (tool: string): string[] => server.journal().filter((line) => line === `${tool} ${tag}`);

    /** What the client hears of some changes. The change to LAST comes after any repeat of the others would. */
    async function heard(...what: string[]): Promise<string[]> {
      client.changes.length = 0;
      await client.call('change', { what });
      await expect
        .poll(() => client.changes)
        .toEqual(expect.arrayContaining(what.filter((name) => name !== 'test://other')));
      await client.call('change', { what: [LAST] });
      await expect.poll(() => client.changes).toContain(LAST);
      return client.changes.filter((name) => name !== LAST).sort();
    }

    async function logged(): Promise<unknown[]> {
      const gate = server.gate();
      client.logs.length = 0;
      const call = client.call('log', { tag, gate: gate.path });
      await expect.poll(() => client.logs).toContain(`${tag} trouble`);
      gate.open();
      await call;
      return client.logs;
    }

    beforeAll(async () => {
      const where = tag.endsWith('stdio') ? [...FERRY, 'connect', ...server.target] : ferry.url;
      client = await TestClient.connect(tag, where, { name: tag });
    });

    afterAll(() => client[Symbol.asyncDispose]());

    test("the client sees the server's identity, instructions and capabilities", () => {
      expect(client.sdk.getServerVersion()).toEqual({ name: 'fixture', version: '1.2.3' });
      expect(client.sdk.getInstructions()).toBe('Call the tools.');
      expect(client.sdk.getServerCapabilities()).toMatchObject({ resources: { subscribe: true }, logging: {} });
    });

    test('a call, a prompt and a resource', async () => {
      expect(await client.tools()).toContain('echo');
      expect(await client.call('echo', { text: 'héllo 世界', tag })).toBe('héllo 世界');
      expect(runs('echo')).toHaveLength(1);
      expect((await client.sdk.getPrompt({ name: 'greeting' })).messages).toMatchObject([
        { content: { text: 'Hello' } },
      ]);
      expect((await client.sdk.readResource({ uri: NOTE })).contents).toEqual([{ uri: NOTE, text: 'A note' }]);
    });

    test('an error keeps its code and data', async () => {
      await expect(client.call('fail', { code: 4242, data: { why: 'é' } })).rejects.toMatchObject({
        code: 4242,
        data: { why: 'é' },
      });
    });

    test('progress', async () => {
      const gate = server.gate();
      const steps: number[] = [];
      const call = client.call(
        'progress',
        { tag, gate: gate.path },
        { onprogress: ({ progress }) => steps.push(progress) },
      );
      await expect.poll(() => steps).toEqual([1, 2, 3]);
      gate.open();
      expect(await call).toBe(tag);
    });

    test('elicitation, sampling and roots at once, and then another round', async () => {
      const form = { action: 'accept', content: { name: tag } };
      expect(await client.json('interview', { tag })).toEqual({
        form,
        sample: { role: 'assistant', model: tag, content: { type: 'text', text: tag } },
        roots: { roots: [{ uri: `file:///${tag}` }] },
        again: form,
      });
      expect(client.asked).toHaveLength(4);
      expect(runs('interview')).toHaveLength(1);
    });

    test('URL elicitation', async () => {
      const params = { mode: 'url', url: 'https://example.com/consent', message: 'Open this' };
      const answers = await client.json('ask', { asks: { open: { method: 'elicitation/create', params } } });
      expect(answers).toEqual({ open: { action: 'accept' } });
      expect(client.asked.at(-1)).toMatchObject(params);
    });

    test('each change arrives once, and only if it was subscribed to', async () => {
      await client.watch(NOTE, LAST);
      expect(await heard('tools', 'prompts', 'resources', NOTE, 'test://other')).toEqual([
        'prompts',
        'resources',
        NOTE,
        'tools',
      ]);
    });

    test('logs at the level that was set', async () => {
      await client.setLevel('error');
      expect(await logged()).toEqual([`${tag} trouble`]);
    });

    test('a mirrored parameter that is not ASCII', async () => {
      const header =
        serverBinding === 'modern-http' ? `=?base64?${Buffer.from('Zürich 世界').toString('base64')}?=` : undefined;
      expect(await client.json('region', { region: 'Zürich 世界' })).toEqual({ region: 'Zürich 世界', header });
    });

    test('a large result', async () => {
      expect((await client.call('large', { times: 400_000 })) === 'é世x'.repeat(400_000)).toBe(true);
    });

    test('cancellation reaches the handler', async () => {
      const controller = new AbortController();
      const call = client.call('wait', { tag }, { signal: controller.signal });
      await expect.poll(() => runs('wait')).toHaveLength(1);
      controller.abort();
      await expect(call).rejects.toThrow();
      await expect.poll(() => runs('cancelled')).toHaveLength(1);
    });

    test('a restart fails only the call in flight, and keeps subscriptions and the log level', async () => {
      const { pid } = await client.json('whoami');
      await expect(client.call('exit', { tag })).rejects.toThrow(/server/);
      if (!serverBinding.endsWith('stdio')) await server.restart();
      expect((await client.json('whoami')).pid).not.toBe(pid);
      expect(await heard('prompts', NOTE)).toEqual(['prompts', NOTE]);
      expect(await logged()).toEqual([`${tag} trouble`]);
      expect(runs('exit')).toHaveLength(1);
    });
  });
});
