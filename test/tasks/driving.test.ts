/** Tasks, for clients and servers that have never heard of them. */
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from '@modelcontextprotocol/client';
import { fromUrl } from 'mcp-ferry';
import { clientTransport } from 'mcp-ferry/sdk';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { TestClient } from '../support/clients.js';
import { FERRY, fixture, folder, type Listening, Running, reference, serve } from '../support/processes.js';
import { initialize, rpc, toolCall } from '../support/session.js';
import { callTool } from '../support/wire.js';
import { cutter } from './cutter.js';
import { journal, TaskClient } from './support.js';

/** A second call on the host's own child lets its sleeper go. */
const release = (host: TestClient): Promise<unknown> => expect.poll(() => host.call('release')).toBe('true');

describe('a host, connect, a link that is cut, serve and a legacy server', () => {
  const files = folder();
  const ran = join(files.path, 'journal');
  const server = ['--', ...fixture('scripted', 'legacy', '--journal', ran)];
  let ferry: Listening;
  beforeAll(async () => {
    ferry = await serve(['--task-after', '100ms', ...server]);
  });
  afterAll(() => ferry[Symbol.asyncDispose]().finally(files[Symbol.dispose]));

  test.each(['legacy', 'modern'] as const)(
    'a %s host gets its progress and result, and the call ran once',
    async (era) => {
      using link = await cutter(ferry.url);
      await using host = await TestClient.through(era, [link.url]);
      const progress: unknown[] = [];
      const result = host.call('sleep', { steps: 1, tag: era }, { onprogress: (step) => progress.push(step) });
      await expect.poll(() => link.seen.up).toContain('"tasks/get"');
      for (let cuts = 0; cuts < 40; cuts++) {
        link.cut();
        await sleep(25);
      }
      await release(host);
      expect(await result).toBe(era);
      expect(progress).toEqual([{ progress: 1, message: era }]);
      expect(journal(ran).filter((tag) => tag === era)).toHaveLength(1);
    },
  );

  test("a host's cancellation reaches the server", async () => {
    using link = await cutter(ferry.url);
    await using host = await TestClient.through('legacy', [link.url]);
    const controller = new AbortController();
    const result = host.call('sleep', { tag: 'unwanted' }, { signal: controller.signal });
    await expect.poll(() => link.seen.up).toContain('"tasks/get"');
    await expect.poll(() => journal(ran)).toContain('unwanted');
    link.cut();
    controller.abort();
    await expect(result).rejects.toThrow();
    await expect.poll(async () => (await host.json('state')).cancelled).toContain('unwanted');
  });

  test('a restart of serve fails the call with the cause', async () => {
    const args = ['--task-after', '100ms', '--store', files.path, ...server];
    await using doomed = await serve(args);
    using link = await cutter(doomed.url);
    await using host = await TestClient.through('legacy', [link.url]);
    const result = host.call('sleep', { tag: 'doomed' }).catch((error) => error.message);
    await expect.poll(() => link.seen.up).toContain('"tasks/get"');
    await expect.poll(() => journal(ran)).toContain('doomed');
    doomed.process.kill('SIGKILL');
    await doomed.exited;
    await using _restarted = await serve(['--port', new URL(doomed.url).port, ...args]);
    expect(await result).toContain('ended before');
    expect(journal(ran).filter((tag) => tag === 'doomed')).toHaveLength(1);
  });

  test.each(['2025-11-25', '2024-11-05'])(
    'under the defaults, a %s host keeps a session, which resumes',
    async (version) => {
      await using plain = await serve(server);
      using link = await cutter(plain.url);
      await using host = new Running([...FERRY, 'connect', link.url]);
      const send = (message: unknown): boolean => host.process.stdin.write(`${JSON.stringify(message)}\n`);
      send(initialize(version));
      await expect.poll(() => host.stdout).toContain(version);
      send(rpc(undefined, 'notifications/initialized'));
      send(toolCall(2, 'sleep', { tag: `at ${version}` }));
      // One event id for the GET stream, and one for the call's.
      await expect.poll(() => link.seen.down.match(/^id: /gm)?.length).toBeGreaterThan(1);
      for (let cuts = 0; cuts < 6; cuts++) {
        await sleep(250);
        link.cut();
      }
      // The first try may meet a connection that was cut.
      let id = 2;
      const released = (): string => {
        send(toolCall(++id, 'release'));
        return host.stdout;
      };
      await expect.poll(released, { interval: 300 }).toContain(`"text":"at ${version}"`);
      expect(journal(ran).filter((tag) => tag === `at ${version}`)).toHaveLength(1);
    },
  );
});

describe.each(['legacy', 'modern'])('tasks that ask, with a %s server behind serve', (serverEra) => {
  let ferry: Listening;
  beforeAll(async () => {
    ferry = await serve(['--task-after', '100ms', '--', ...fixture('jobs', serverEra)]);
  });
  afterAll(() => ferry[Symbol.asyncDispose]());

  test.each(['legacy', 'modern'] as const)(
    'a %s host is asked once each, and gets errors as they were',
    async (era) => {
      await using host = await TestClient.through(era, [ferry.url], { name: 'ann' });
      const broken = host.call('protocol_error_job').catch((error) => error.message);
      expect(await broken).toContain('The job broke');
      expect(await host.call('multi_input')).toBe('ann,ann');
      expect(host.asked.map(({ message }) => message)).toEqual(['One?', 'Two?']);
    },
  );

  test('clientTransport gives an ordinary result', async () => {
    const client = new Client({ name: 'test', version: '1' });
    await client.connect(clientTransport(fromUrl(ferry.url)));
    const result = await client.callTool({ name: 'failing_job' }).finally(() => client.close());
    expect(result).toMatchObject({ isError: true, content: [{ text: 'The job failed' }] });
  });
});

test("a legacy client of serve uses a modern server's task-only tools, and cannot reach its tasks", async () => {
  await using ferry = await serve(['--', ...fixture('jobs', 'modern')]);
  await using client = await TestClient.connect('legacy-http', ferry.url, { name: 'ann' });
  expect(await client.call('test_tool_with_task')).toBe('Hello, ann!');
  const controller = new AbortController();
  await expect(
    client.call('failing_job', {}, { signal: controller.signal, onprogress: () => controller.abort() }),
  ).rejects.toThrow();
  await expect.poll(() => client.call('cancellations')).toBe('1');
  const foreign = client.sdk.request({ method: 'tasks/get', params: { taskId: '1' } } as never, undefined as never);
  await expect(foreign).rejects.toThrow('Method not found');
});

test('a tool that requires a 2025-11-25 task works for modern clients', async () => {
  await using ferry = await serve(['--task-after', '500ms', '--', ...reference('everything')]);
  await using client = await TestClient.connect('modern-http', ferry.url);
  await client.tools();
  const tool = 'simulate-research-query';
  const messages: unknown[] = [];
  const [asked, bare, asTask] = await Promise.all([
    client.call(tool, { topic: 'python', ambiguous: true }, { onprogress: ({ message }) => messages.push(message) }),
    callTool(ferry.url, tool, { topic: 'tides' }),
    new TaskClient(ferry.url).finish(tool, { topic: 'ferries' }),
  ]);
  expect(asked).toContain('Research Report: python');
  expect(client.asked).toHaveLength(1);
  // Which stages a poll sees depends on timing.
  expect(messages).toContainEqual(expect.stringMatching(/^(Gathering|Analyzing|Synthesizing|Generating) /));
  expect(bare.result?.content?.[0]?.text).toContain('Research Report: tides');
  expect(JSON.stringify(bare)).not.toContain('related-task');
  expect(asTask).toContain('Research Report: ferries');
});
