import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { TestClient } from '../support/clients.js';
import { fixture, folder, type Listening, reference, run, serve } from '../support/processes.js';
import { answer, callTool, type Fields, META, MODERN, post } from '../support/wire.js';
import { headersOnly, JSON_POST, legacySession, listed, listen, rpc, statusOf, toolValue } from './support.js';

const DENIED = ['--deny-tool', 'delete_*', '--deny-prompt', 'internal', '--deny-resource', 'file:///secret/*'];
const SECRET = 'file:///secret/key.txt';

describe.each(['modern', 'legacy'])('in front of a %s server', (era) => {
  let ferry: Listening;
  beforeAll(async () => {
    ferry = await serve([...DENIED, '--deny-method', 'admin/*', '--', ...fixture('shelf', era)]);
  });
  afterAll(() => ferry[Symbol.asyncDispose]());

  test('what is denied is absent from every list', async () => {
    const tools = await listed(ferry.url, 'tools/list');
    expect(tools).toContain('read');
    expect(tools).not.toContain('delete_all');
    expect(await listed(ferry.url, 'prompts/list')).toEqual(['greet']);
    expect(await listed(ferry.url, 'resources/list', 'uri')).toEqual(['file:///public/a.txt']);
    const templates = await listed(ferry.url, 'resources/templates/list', 'uriTemplate');
    expect(templates).toEqual(['file:///{+path}', 'db://{table}']);
    const folderRead = await answer(post(ferry.url, 'resources/read', { uri: 'file:///' }));
    expect(folderRead.result?.contents).toEqual([{ uri: 'file:///public/a.txt', text: 'x' }]);
  });

  test('headers alone are refused, before the body is sent', async () => {
    for (const name of ['delete_all', `=?base64?${btoa('delete_all')}?=`]) {
      expect((await headersOnly(ferry.url, 'tools/call', { 'mcp-name': name })).statusCode).toBe(403);
    }
    expect((await headersOnly(ferry.url, 'resources/read', { 'mcp-name': SECRET })).statusCode).toBe(403);
    expect((await headersOnly(ferry.url, 'admin/reset')).statusCode).toBe(403);
  });

  test('a false or missing header, or a call with no id, does not reach the server', async () => {
    for (const headers of [{ 'mcp-name': 'read' }, { 'mcp-name': undefined }, { 'mcp-method': 'tools/list' }]) {
      expect((await callTool(ferry.url, 'delete_all', {}, { headers })).status).toBe(400);
    }
    await callTool(ferry.url, 'read');
    const body = JSON.stringify({ jsonrpc: '2.0', method: 'tools/call', params: { name: 'delete_all', _meta: META } });
    await fetch(ferry.url, { method: 'POST', headers: { ...JSON_POST, 'mcp-protocol-version': MODERN }, body });
    const seen = await toolValue<string[]>(ferry.url, 'seen');
    expect(seen).toContain('tools/call read');
    expect(seen.join()).not.toContain('delete');
  });

  test('a legacy client gets no further, with a batch, false headers or other spellings', async () => {
    const send = await legacySession(ferry.url);
    const lying = { 'mcp-method': 'tools/call', 'mcp-name': 'read' };
    for (const name of ['delete_all', 'DELETE_ALL', ' delete_all', ['delete_all']]) {
      expect((await send(rpc('tools/call', { name }), lying)).status).toBe(403);
    }
    expect((await send(rpc('Tools/Call', { name: 'delete_all' }))).status).toBe(403);
    expect((await send(rpc('prompts/get', { name: 'internal' }))).status).toBe(403);
    expect((await send(rpc('resources/subscribe', { uri: SECRET }))).status).toBe(403);
    const twice = '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"delete_all","na\\u006de":"read"}}';
    expect((await send(twice)).status).toBe(400);
    const calls = [rpc('tools/call', { name: 'delete_all' }, 1), rpc('tools/call', { name: 'read' }, 2)];
    const silent = { jsonrpc: '2.0', method: 'tools/call', params: { name: 'delete_all' } };
    const batch = (await (await send([...calls, silent], { accept: 'application/json' })).json()) as Fields[];
    expect(batch).toMatchObject([
      { id: 1, error: { code: -31403 } },
      { id: 2, result: {} },
    ]);
    const seen = (await answer(send(rpc('tools/call', { name: 'seen' })))).result?.content?.[0]?.text;
    expect(seen).toContain('tools/call read');
    expect(seen).not.toMatch(/delete|internal|secret/i);
  });

  test('completion neither works on what is denied nor names it', async () => {
    const argument = { name: 'path', value: '' };
    const complete = (ref: Fields): Promise<number> => statusOf(ferry.url, 'completion/complete', { ref, argument });
    expect(await complete({ type: 'ref/prompt', name: 'greet' })).toBe(200);
    expect(await complete({ type: 'ref/prompt', name: 'internal' })).toBe(403);
    expect(await complete({ type: 'ref/prompt', name: 'greet', NAME: 'internal' })).toBe(400);
    expect(await complete({ type: 'ref/resource', name: 'greet', uri: 'file:///secret/{name}' })).toBe(403);
    const ref = { type: 'ref/resource', uri: 'file:///{+path}' };
    const { result } = await answer(post(ferry.url, 'completion/complete', { ref, argument }));
    expect(result?.completion).toEqual({ values: ['public/a.txt'] });
  });

  test('a denied resource cannot be listened to, nor heard of through its folder', async () => {
    await expect(listen(ferry.url, { resourceSubscriptions: ['file:///a', SECRET] })).rejects.toThrow('403');
    await expect(listen(ferry.url, { ResourceSubscriptions: [SECRET] })).rejects.toThrow('400');
    const many = Array.from({ length: 1001 }, (_, index) => `file:///${index}`);
    await expect(listen(ferry.url, { resourceSubscriptions: many })).rejects.toThrow('400');
    using stream = await listen(ferry.url, { resourceSubscriptions: ['file:///'] });
    for (const what of [SECRET, 'file:///public/a.txt']) await callTool(ferry.url, 'change', { what });
    expect((await stream.next()).params?.uri).toBe('file:///public/a.txt');
  });

  test('nor does a legacy client hear of it', async () => {
    await using client = await TestClient.connect('legacy-sse', ferry.url);
    await client.watch('file:///');
    for (const what of [SECRET, 'file:///public/a.txt']) await client.call('change', { what });
    await expect.poll(() => client.changes.length).toBeGreaterThan(0);
    expect(client.changes).toEqual(['file:///public/a.txt']);
  });
});

test('connect offers only the allowed tools of the filesystem server, and a denial wins', async () => {
  using files = folder();
  const path = join(files.path, 'note.txt');
  writeFileSync(path, 'kept');
  const flags = ['--allow-tool', 'read_*', '--deny-tool', '*_media_*', '--rate-limit', '100/m'];
  await using client = await TestClient.through('legacy', [...flags, '--', ...reference('filesystem', files.path)], {
    capabilities: {},
  });
  expect(await client.tools()).toEqual(['read_file', 'read_text_file', 'read_multiple_files']);
  await expect(client.call('write_file', { path, content: 'lost' })).rejects.toThrow('Policy does not allow this tool');
  expect(await client.call('read_text_file', { path })).toBe('kept');
});

test.each([
  ['--rate-limit', '100', 'A rate is'],
  ['--max-calls', '0', '--max-calls takes'],
  ['--deny-tool', '', 'empty'],
  ['--metrics-host', '127.0.0.1', 'needs --metrics-port'],
])('%s "%s" is wrong usage', async (flag, value, message) => {
  const { status, stderr } = await run(['connect', flag, value, '--', ...fixture('shelf', 'modern')]);
  expect([status, stderr]).toEqual([2, expect.stringContaining(message)]);
});
