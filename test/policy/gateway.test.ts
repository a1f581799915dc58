import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import type { AddressInfo } from 'node:net';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { TestClient } from '../support/clients.js';
import { fixture, folder, type Listening, run, serve } from '../support/processes.js';
import { answer, callTool, type Fields, META, post } from '../support/wire.js';
import { headersOnly, legacySession, listed, listen, rpc, statusOf, toolValue } from './support.js';

const SECRET = 'file:///secret/key.txt';

function config(ferry: Fields): string {
  const entry = (era: string): Fields => ({ command: process.execPath, args: fixture('shelf', era).slice(1) });
  return JSON.stringify({ mcpServers: { 'My Files': entry('modern'), old: entry('legacy') }, ferry }, null, 2);
}

interface Gateway extends AsyncDisposable {
  readonly ferry: Listening;
  readonly url: string;
  at(server: string): string;
  reload(settings: Fields): void;
}

async function gateway(settings: Fields, ...flags: string[]): Promise<Gateway> {
  const files = folder();
  const path = join(files.path, 'mcp.json');
  writeFileSync(path, config(settings));
  const ferry = await serve(['--config', path, '--no-watch', ...flags]);
  await expect.poll(() => listed(ferry.url, 'prompts/list')).toContain('My_Files__greet');
  return {
    ferry,
    url: ferry.url,
    at: (server) => ferry.url.replace(/mcp$/, `${server}/mcp`),
    reload(changed) {
      writeFileSync(path, config(changed));
      ferry.process.kill('SIGHUP');
    },
    [Symbol.asyncDispose]: () => ferry[Symbol.asyncDispose]().finally(files[Symbol.dispose]),
  };
}

test('rules, flags and rates see the same server and name at /mcp and at /NAME/mcp', async () => {
  const rules = [
    { effect: 'deny', server: 'My Files', tool: 'delete_*' },
    { effect: 'deny', server: 'old', param: { Region: 'us' } },
  ];
  const limits = { rates: [{ rate: '2/h', server: 'old', tool: 'read' }] };
  const flags = ['--deny-tool', 'old__fail', '--deny-resource', SECRET];
  await using both = await gateway({ policy: { rules }, limits, metrics: true }, ...flags);
  const twice = async (server: string, tool: string, args?: Fields): Promise<number[]> => [
    (await callTool(both.url, `${server}__${tool}`, args)).status,
    (await callTool(both.at(server), tool, args)).status,
  ];
  expect(await twice('My_Files', 'delete_all')).toEqual([403, 403]);
  expect(await twice('old', 'delete_all')).toEqual([200, 200]);
  expect(await twice('old', 'fail')).toEqual([403, 403]);
  expect(await twice('old', 'query', { region: 'us' })).toEqual([403, 403]);
  expect([...(await twice('old', 'read')), ...(await twice('old', 'read'))]).toEqual([200, 200, 429, 429]);
  expect((await headersOnly(both.url, 'tools/call', { 'mcp-name': 'My_Files__delete_all' })).statusCode).toBe(403);
  const tools = await listed(both.url, 'tools/list');
  expect(tools.filter((name) => /delete|fail/.test(`${name}`))).toEqual(['My_Files__fail', 'old__delete_all']);
  expect((await listed(both.url, 'resources/list', 'uri')).join()).not.toContain('secret');
  expect(await statusOf(both.url, 'resources/read', { uri: `ferry://old/${SECRET}` })).toBe(403);
  const text = await (await fetch(new URL('/metrics', both.url))).text();
  expect(text).toContain('requests_total{server="old",method="tools/call",tool="read",outcome="rate-limited"} 2');
  expect(text).toContain('server_ready{server="My_Files"} 1');
});

test('a server that is denied is absent from the merged endpoint, and refused at its own', async () => {
  await using both = await gateway({ policy: { rules: [{ effect: 'deny', server: 'old' }] } });
  for (const binding of ['modern-http', 'legacy-http'] as const) {
    await using client = await TestClient.connect(binding, both.url);
    expect((await client.tools()).filter((name) => name.endsWith('read'))).toEqual(['My_Files__read']);
    await expect(client.call('old__read')).rejects.toThrow();
    await expect(TestClient.connect(binding, both.at('old'))).rejects.toThrow();
  }
  expect(await statusOf(both.url, 'resources/read', { uri: `ferry://old/${SECRET}` })).toBe(403);
  expect(await statusOf(both.url, 'resources/read', { uri: SECRET })).toBe(200);
  await expect(listen(both.url, { resourceSubscriptions: [`ferry://old/${SECRET}`] })).rejects.toThrow('403');
  expect((await fetch(new URL('/readyz', both.url))).status).toBe(200);
});

test('a reload holds open sessions, streams and cached results to the new rules, and keeps the counts', async () => {
  const kept = { cache: true, limits: { rates: [{ rate: '1/h', tool: 'fail' }] } };
  await using both = await gateway(kept);
  const url = both.at('My_Files');
  await using legacy = await TestClient.connect('legacy-sse', both.at('old'));
  await legacy.watch('file:///');
  using stream = await listen(url, { resourceSubscriptions: ['file:///'] });
  await callTool(url, 'hint', { ttlMs: 3_600_000, cacheScope: 'public' });
  const read = async (): Promise<unknown> =>
    (await answer(post(url, 'resources/read', { uri: SECRET }))).result?.serial;
  await expect
    .poll(async () => typeof (await read()) === 'number' && new Set([await read(), await read()]).size)
    .toBe(1);
  expect((await callTool(url, 'fail')).status).toBe(200);

  both.reload({ ...kept, audit: true, policy: { rules: [{ effect: 'deny', resource: SECRET, tool: 'read' }] } });
  await expect.poll(() => statusOf(url, 'resources/read', { uri: SECRET })).toBe(403);
  expect((await callTool(url, 'fail')).status).toBe(429);
  await expect(legacy.call('read')).rejects.toThrow('Policy');
  for (const what of [SECRET, 'file:///a'])
    await Promise.all([legacy.call('change', { what }), callTool(url, 'change', { what })]);
  expect((await stream.next()).params?.uri).toBe('file:///a');
  await expect.poll(() => legacy.changes).toContain('file:///a');
  expect(legacy.changes).not.toContain(SECRET);
  await both.ferry.printed(/"audit".*"server":"My_Files","tool":"fail","outcome":"rate-limited"/);

  const taken = createServer().listen(0, '127.0.0.1');
  await once(taken, 'listening');
  both.reload({ metrics: { port: (taken.address() as AddressInfo).port } });
  await both.ferry.printed(/Cannot serve metrics/).finally(() => taken.close());
  expect([(await callTool(url, 'read')).status, (await callTool(url, 'fail')).status]).toEqual([403, 429]);

  both.reload({});
  await expect.poll(async () => (await callTool(url, 'read')).status).toBe(200);
  expect(await toolValue(url, 'fail')).toBe('fail');
});

test("flags join the file's settings: one audit line a call, and a cache behind the file's rules and rates", async () => {
  const settings = {
    audit: true,
    metrics: { scope: 'ops' },
    limits: { maxCalls: 5, rates: [{ rate: '1/h', tool: 'fail' }] },
  };
  const flags = ['--audit', '--metrics', '--cache', '--deny-tool', 'delete_*', '--rate-limit', 'meta=1/h'];
  await using both = await gateway(settings, ...flags);
  const url = both.at('My_Files');
  const audited = (pattern: string): number => both.ferry.stderr.split(new RegExp(`"audit".*${pattern}`)).length - 1;
  await callTool(url, 'hint', { ttlMs: 3_600_000, cacheScope: 'public' });
  let reads = 0;
  const read = async (): Promise<unknown> => {
    reads++;
    return (await answer(post(url, 'resources/read', { uri: SECRET }))).result?.serial;
  };
  await expect.poll(async () => new Set([await read(), await read()]).size).toBe(1);
  expect((await (await legacySession(url))(rpc('tools/call', { name: 'delete_all' }))).status).toBe(403);
  for (const tool of ['fail', 'meta']) {
    expect([(await callTool(url, tool)).status, (await callTool(url, tool)).status]).toEqual([200, 429]);
  }
  await both.ferry.printed(/"meta","outcome":"rate-limited"/);
  expect(['"hint"', '"delete_all"', '"resources/read"'].map(audited)).toEqual([1, 1, reads]);
  expect((await fetch(new URL('/metrics', url))).status).toBe(403);
  both.reload({ policy: { rules: [{ effect: 'deny', resource: SECRET }] } });
  await expect.poll(() => statusOf(url, 'resources/read', { uri: SECRET })).toBe(403);
  expect((await callTool(url, 'delete_all')).status).toBe(403);
});

test("the file's audit log and rules see requests about the outlet's own tasks, on stdio too", async () => {
  using files = folder();
  const path = join(files.path, 'mcp.json');
  writeFileSync(path, config({ audit: true, policy: { rules: [{ effect: 'deny', method: 'tasks/cancel' }] } }));
  // With no tasks declared, the outlet answers these by itself.
  const params = { taskId: 'a', _meta: META };
  const input = ['tasks/get', 'tasks/cancel'].map((method, id) => `${JSON.stringify(rpc(method, params, id))}\n`);
  const { stderr } = await run(['connect', '--config', path], {}, input.join(''));
  expect(stderr).toContain('"method":"tasks/get","outcome":"error"');
  expect(stderr).toContain('"method":"tasks/cancel","outcome":"forbidden"');
});

test.each([
  [{ policy: { rules: [{ effect: 'deny', tools: 'x' }] } }, 'tools'],
  [{ limits: { rates: [{ rate: '5/30d' }] } }, 'A rate is'],
  [{ cache: { maxSize: '5' } }, 'maxSize'],
  [{ cache: { maxsize: '5MB' } }, 'maxsize'],
])('a wrong setting is named with its line: %j', async (settings, named) => {
  using files = folder();
  const path = join(files.path, 'mcp.json');
  writeFileSync(path, config(settings));
  const { status, stderr } = await run(['connect', '--config', path]);
  expect([status, stderr]).toEqual([2, expect.stringMatching(new RegExp(`mcp\\.json:\\d+.*${named}`))]);
});
