import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fromCommand, serveHttp, stderrLog, type TraceRecord, tracer } from 'mcp-ferry';
import { expect, test } from 'vitest';
import { FERRY, fixture, folder, Running, run, serve } from '../support/processes.js';
import { callTool } from '../support/wire.js';

function recordsIn(file: string): TraceRecord[] {
  return readFileSync(file, 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
}

test('serve traces both sides of a call, with timing and what was translated, and no body', async () => {
  using files = folder();
  const file = join(files.path, 'trace.jsonl');
  await using ferry = await serve(['--trace-file', file, '--', ...fixture('scripted', 'legacy')]);
  await callTool(ferry.url, 'echo', { text: 'private words' }, { id: 'a' });
  const ms = expect.any(Number);
  expect(recordsIn(file).filter(({ method }) => method === 'tools/call')).toMatchObject([
    { format: 1, side: 'client', direction: 'in', id: '"a"', name: 'echo' },
    {
      side: 'server',
      direction: 'out',
      cause: { id: '"a"' },
      translated: expect.arrayContaining(['modern to legacy', '-_meta.protocolVersion']),
    },
    { side: 'server', direction: 'in', outcome: 'result', ms },
    { side: 'client', direction: 'out', id: '"a"', ms, translated: ['+resultType', '+_meta.serverInfo'] },
  ]);
  expect(readFileSync(file, 'utf8')).not.toContain('private words');
  expect(statSync(file).mode & 0o077).toBe(0);
});

test('two clients that use one id are told apart', async () => {
  const records: TraceRecord[] = [];
  const [command = '', ...args] = fixture('scripted', 'modern');
  const options = { port: 0, log: stderrLog({ level: 'silent' }), ...tracer((record) => records.push(record)) };
  await using server = await serveHttp(fromCommand(command, args), options);
  const calls = (side: string): TraceRecord[] =>
    records.filter((one) => one.side === side && one.method === 'tools/call');
  const sleeping = callTool(server.url, 'sleep');
  await expect.poll(() => calls('server').length).toBe(1);
  await Promise.all([callTool(server.url, 'release'), sleeping]);
  const wireOf: Record<string, number> = { sleep: 1, release: 2 };
  expect(calls('client').map(({ wire }) => wire)).toEqual(calls('client').map(({ name = '' }) => wireOf[name]));
  expect(calls('client')).toHaveLength(4);
  expect(calls('server').flatMap(({ cause }) => cause?.wire ?? [])).toEqual([1, 2]);
});

test('bodies appear on request, and credentials do not', async () => {
  using files = folder();
  const file = join(files.path, 'trace.jsonl');
  const flags = ['--trace', '--trace-bodies', '--trace-file', file];
  const env = { MCP_FERRY_TOKEN: 'hunter2-caller', SOME_API_KEY: 'hunter2-env' };
  await using ferry = await serve([...flags, '--', ...fixture('scripted', 'modern')], env);
  const text =
    'plain words hunter2-caller hunter2-env https://u:hunter2@a.test/?access_token=hunter2&b=1 Bearer hunter2-other';
  const args = { text, nested: [{ password: 'hunter2 "x" hunter2' }], escape: '\x9b2J' };
  await callTool(ferry.url, 'line', args, { headers: { authorization: 'Bearer hunter2-caller' } });
  await ferry.printed(/client 1 <- ferry .*tools\/call.*\n/);
  for (const output of [readFileSync(file, 'utf8'), ferry.stderr]) {
    expect(output).toContain('plain words');
    expect(output).not.toMatch(/hunter2|\x9b/);
  }
  expect(recordsIn(file).at(-1)).toMatchObject({ body: { content: [{ type: 'text' }] } });
});

test("the credentials of a config file's entries stay out of bodies", async () => {
  using files = folder();
  const file = join(files.path, 'mcp.json');
  const [command, ...args] = fixture('confined');
  const mcpServers = { a: { command, args, env: { API_KEY: 'hunter2-entry' } } };
  writeFileSync(file, JSON.stringify({ mcpServers, ferry: { patience: '100s' } }));
  const call = ['call', '--tool', 'a__env', '--args', '{"what": "API_KEY"}'];
  const { stdout, stderr } = await run([...call, '--trace-bodies', '--config', file]);
  expect(stdout).toBe('hunter2-entry\n');
  expect(stderr).toContain('"text":"[hidden]"');
  expect(stderr).not.toContain('hunter2');
});

test('connect traces on stderr, and keeps stdout for messages', async () => {
  await using ferry = new Running([...FERRY, 'connect', '--trace', '--', ...fixture('scripted', 'modern')]);
  const params = { protocolVersion: '2025-11-25', capabilities: {}, clientInfo: { name: 'test', version: '1' } };
  ferry.process.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'initialize', params })}\n`);
  await ferry.printed(/client 1 <- ferry +#1 initialize result \d+ B, [\d.]+ ms/);
  expect(ferry.stderr).toMatch(/ferry -> server \d +#\d+ server\/discover .*for client 1 #1, sent by the bridge/);
  await expect.poll(() => JSON.parse(ferry.stdout).id).toBe(1);
});

test('a trace file that cannot be written is wrong usage', async () => {
  using files = folder();
  const { status, stderr } = await run(['connect', '--trace-file', files.path, '--', 'server']);
  expect({ status, stderr }).toEqual({ status: 2, stderr: expect.stringContaining('--trace-file: cannot write') });
});
