import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { type ProbeReport, probe } from 'mcp-ferry';
import { expect, test } from 'vitest';
import { fixture, folder, reference, run } from '../support/processes.js';
import { MODERN } from '../support/wire.js';
import { commandOf, evidence, found, LEGACY } from './support.js';

function flawed(...args: string[]): Promise<ProbeReport> {
  return probe(commandOf(fixture('flawed', ...args)));
}

test('a sound legacy server has no findings, and is sent only a handshake and its list', async () => {
  using files = folder();
  const JOURNAL = join(files.path, 'journal');
  const report = await probe({ ...commandOf(fixture('flawed', 'legacy')), env: { JOURNAL } });
  expect(report).toMatchObject({
    ok: true,
    transport: 'stdio',
    versions: LEGACY,
    server: { name: 'flawed', version: '1' },
    capabilities: { tools: {} },
    counts: { tools: 1 },
    clients: ['legacy-stdio'],
    startupMs: expect.any(Number),
    findings: [],
  });
  expect(readFileSync(JOURNAL, 'utf8').trim().split('\n')).toEqual([
    ...['server/discover', 'initialize', 'notifications/initialized', 'tools/list'],
    ...['initialize', 'initialize', 'initialize'],
  ]);
});

test('a sound modern server has no findings', async () => {
  expect(await flawed('modern')).toMatchObject({ versions: [MODERN], clients: ['modern-stdio'], findings: [] });
});

test('a URL with no scheme, or a config file, is not just a missing command', async () => {
  for (const command of ['localhost:1/mcp', 'mcp.json'])
    expect((await probe({ command })).notes).toEqual([expect.stringContaining('--config')]);
});

test('a revision counts only if the server agrees to it', async () => {
  const report = await flawed('legacy', 'oldest');
  expect(report).toMatchObject({ versions: ['2024-11-05'], counts: { tools: 1 }, findings: [] });
  expect(report.refused['2025-11-25']).toBe('it offers 2024-11-05');
});

test.concurrent.for([
  ['legacy banner', 'fault stray-stdout', '"Server ready ✓"'],
  ['modern json-log', 'fault stray-stdout', 'level'],
  ['legacy glued', 'fault stray-stdout', '"state {a: 1} "'],
  ['legacy at-exit', 'fault stray-stdout', '"held in a buffer" (flushed at exit)'],
  ['modern lingers', 'warning no-exit', 'still running'],
  ['legacy crash', 'fault crash', 'It exited with status 3\nstderr: loading\nstderr: Error: API_URL is not set'],
  ['legacy dies-at-discover', 'warning exits-at-discover', 'status 1'],
  ['legacy invented', 'fault no-revision', 'it offers 1.0'],
  ['modern no-list', 'fault list-failed', 'tools/list: error -32601'],
  ['modern null-list', 'fault list-failed', 'no array "tools"'],
  ['legacy no-schema', 'fault malformed-item', 'tools, "query": "inputSchema" is missing'],
  ['modern number-mirror', 'fault invalid-mirror', 'query: x-mcp-header "Region" is on a parameter of type "number"'],
  ['legacy number-mirror', 'warning invalid-mirror', 'query: x-mcp-header'],
  ['modern secret-mirror', 'warning secret-mirror', 'query: apiKey is sent as Mcp-Param-Key'],
] as const)('%s: %s', async ([args, finding, quoted], { expect }) => {
  const report = await flawed(...args.split(' '));
  expect(found(report)).toEqual([finding]);
  expect(evidence(report)).toContain(quoted);
  expect(report.ok).toBe(finding.startsWith('warning'));
});

test.concurrent('a legacy server may ignore server/discover', async ({ expect }) => {
  expect(await flawed('legacy', 'ignores-discover')).toMatchObject({ versions: LEGACY, findings: [] });
});

test('a missing command, and one that never answers, are faults', async () => {
  const missing = await probe({ command: 'no-such-mcp-server' });
  expect(found(missing)).toEqual(['fault no-start']);
  expect(evidence(missing)).toContain('command not found: no-such-mcp-server');
  const mute = await probe(commandOf(fixture('flawed', 'legacy', 'mute')), { timeout: '300ms' });
  expect(found(mute)).toEqual(['fault unreachable']);
});

test('a flood on stdout is quoted once, and the rule is that of the revision that the server took', async () => {
  const report = await flawed('legacy', 'oldest', 'flood');
  expect(report.findings).toMatchObject([{ evidence: ['"y"'], rule: expect.stringContaining('/2024-11-05/') }]);
});

test('a signal stops a probe', async () => {
  const stopped = probe(commandOf(fixture('flawed', 'legacy', 'mute')), { signal: AbortSignal.timeout(200) });
  await expect(stopped).rejects.toThrow('stopped');
});

test('the command prints JSON for a reference server, and exits 0', async () => {
  const { status, stdout, stderr } = await run(['probe', '--json', '--', ...reference('memory')]);
  expect(JSON.parse(stdout)).toMatchObject({ versions: LEGACY, server: { name: 'memory-server' }, findings: [] });
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
});

test.for([[[]], [['--json']]])('a fault exits 1, and no control character is printed (%j)', async ([flags = []]) => {
  const { status, stdout } = await run(['probe', ...flags, '--', ...fixture('flawed', 'legacy', 'escapes')]);
  expect(status).toBe(1);
  expect(stdout).toContain('\\u001b[2J\\u009b31mname\\u202e');
  expect(stdout).toContain('https://modelcontextprotocol.io/specification/2025-11-25/basic/transports#stdio');
  expect(stdout.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);
});

test('wrong usage exits 2', async () => {
  expect((await run(['probe'])).status).toBe(2);
  expect((await run(['probe', '--timeout', '5', '--', 'server'])).status).toBe(2);
});
