import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { probeConfig } from 'mcp-ferry';
import { expect, test } from 'vitest';
import { fixture, folder, run } from '../support/processes.js';
import { FlawedHttp } from './flawed-http.js';
import { commandOf, found } from './support.js';

test('each entry of a config file has a row, and a broken one does not stop the rest', async () => {
  using files = folder();
  await using remote = await FlawedHttp.start('modern auth');
  const file = join(files.path, 'mcp.json');
  const mcpServers = {
    good: commandOf(fixture('flawed', 'legacy')),
    noisy: commandOf(fixture('flawed', 'modern', 'banner')),
    // biome-ignore-start lint/suspicious/noTemplateCurlyInString: the config file expands these
    remote: { url: remote.url, headers: { Authorization: 'Bearer ${REMOTE_KEY}' } },
    unset: { command: 'server', env: { KEY: '${NOT_SET_ANYWHERE}' } },
    // biome-ignore-end lint/suspicious/noTemplateCurlyInString: as above
    off: { command: 'server', disabled: true },
  };
  writeFileSync(file, JSON.stringify({ mcpServers }));
  const { status, stdout } = await run(['probe', '--config', file], { REMOTE_KEY: 'right' });
  expect(
    stdout
      .split('\n')
      .slice(0, 6)
      .map((row) => row.replace(/\d+ ms/, 'ms').split(/ {2,}/)),
  ).toEqual([
    ['Server', 'Transport', 'Revisions', 'Tools', 'Start-up', 'Result'],
    ['good', 'stdio', '2024-11-05 to 2025-11-25', '1', 'ms', 'no faults'],
    ['noisy', 'stdio', '2026-07-28', '1', 'ms', '1 fault'],
    ['remote', 'Streamable HTTP', '2026-07-28', '0', 'ms', 'no faults'],
    ['unset', '-', '-', '-', '-', '1 fault'],
    [''],
  ]);
  expect(stdout).toContain('noisy: It prints text on stdout');
  expect(stdout).toContain('NOT_SET_ANYWHERE');
  expect(status).toBe(1);
});

test('call starts only the server that the tool is of', async () => {
  using files = folder();
  const [file, marker] = [join(files.path, 'mcp.json'), join(files.path, 'started')];
  const mcpServers = {
    other: commandOf(['touch', marker]),
    a: { ...commandOf(fixture('confined')), env: { A: 'own' } },
  };
  writeFileSync(file, JSON.stringify({ mcpServers }));
  const called = await run(['call', '--config', file, '--tool', 'a__env', '--args', '{"what": "A"}']);
  expect(called).toMatchObject({ status: 0, stdout: 'own\n' });
  expect(existsSync(marker)).toBe(false);
});

test("a route's upstreams are probed one by one, and an entry's wrapper is used", async () => {
  using files = folder();
  const file = join(files.path, 'mcp.json');
  // The server is named in the wrapper alone, and takes the entry's command as its flaw.
  const wrapped = { command: 'banner', sandbox: { wrapper: fixture('flawed', 'modern') } };
  const to = { eu: commandOf(fixture('flawed', 'modern')), us: wrapped };
  writeFileSync(file, JSON.stringify({ mcpServers: { db: { route: { param: 'Region', to } } } }));
  const { ok, servers } = await probeConfig(file);
  expect(servers.map((server) => [server.name, ...found(server)])).toEqual([
    ['db/eu'],
    ['db/us', 'fault stray-stdout'],
  ]);
  expect(ok).toBe(false);
});
