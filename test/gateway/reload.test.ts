import { renameSync } from 'node:fs';
import { fromConfig, serveHttp } from 'mcp-ferry';
import { expect, test } from 'vitest';
import { TestClient } from '../support/clients.js';
import { fixture, serve } from '../support/processes.js';
import { SdkServer } from '../support/servers.js';
import { answer, callTool, type Fields, META, post } from '../support/wire.js';
import { at, CLIENTS, entry, files, isRunning, listen, QUIET, toolNames } from './support.js';

const ferry = { patience: '100s' };
const scripted = (...words: string[]): Fields => entry(fixture('scripted', 'legacy', '--', ...words));

test.each(CLIENTS)("a reload keeps a %s client's calls, subscriptions and unchanged children", async (binding) => {
  using scratch = files();
  await using slow = await SdkServer.start('legacy-stdio');
  const waits = (version: string): Fields => entry(slow.target.slice(1), { env: { VERSION: version } });
  const file = scratch.write('mcp.json', {
    mcpServers: { same: scripted(), edited: waits('1'), gone: scripted() },
    ferry,
  });
  const source = fromConfig(file, { watch: false });
  await using server = await serveHttp(source, { port: 0, log: QUIET });
  await using client = await TestClient.connect(binding, server.url);
  await using direct = await TestClient.connect(binding, at(server.url, 'edited'));
  await Promise.all([client.watch('test://note'), direct.watch('test://note')]);
  const [same, gone] = [await client.call('same__pid'), await client.call('gone__pid')];
  const { pid } = await client.json('edited__whoami');
  const gate = slow.gate();
  const inFlight = client.call('edited__progress', { tag: 'kept', gate: gate.path });
  await expect.poll(() => slow.journal()).toContain('progress kept');

  scratch.write('mcp.json', { mcpServers: { same: scripted(), edited: waits('2'), added: scripted('new') }, ferry });
  await source.reload();

  await expect
    .poll(() => [client.changes, direct.changes])
    .toEqual([expect.arrayContaining(['tools']), expect.arrayContaining(['tools'])]);
  expect(await client.call('same__pid')).toBe(same);
  expect(await client.json('added__argv')).toEqual(['new']);
  await expect(client.call('gone__pid')).rejects.toThrow('Unknown tool');
  expect((await client.json('edited__whoami')).pid).not.toBe(pid);
  await expect.poll(() => isRunning(gone)).toBe(false);
  gate.open();
  expect(await inFlight).toBe('kept');
  await expect.poll(() => isRunning(`${pid}`)).toBe(false);
  for (const [each, tool] of [
    [client, 'edited__change'],
    [direct, 'change'],
  ] as const) {
    await expect
      .poll(() => each.call(tool, { what: ['test://note'] }).then(() => each.changes))
      .toContain('test://note');
  }
});

test('a call that was asked for input ends on the child that asked', async () => {
  using scratch = files();
  const write = (version: string): string =>
    scratch.write('mcp.json', {
      mcpServers: { a: entry(fixture('sdk-server', 'legacy-stdio'), { env: { version } }) },
      ferry,
    });
  const source = fromConfig(write('1'), { watch: false });
  await using server = await serveHttp(source, { port: 0, log: QUIET });
  const _meta = { ...META, 'io.modelcontextprotocol/clientCapabilities': { elicitation: { form: {} } } };
  const params = { name: 'a__elicit', arguments: { tag: 'x' }, _meta };
  const { requestState, inputRequests } = (await answer(post(server.url, 'tools/call', params))).result as Fields;
  write('2');
  await source.reload();
  await toolNames(server.url);
  const inputResponses = {
    [Object.keys(inputRequests as Fields)[0] as string]: { action: 'accept', content: { name: 'Ada' } },
  };
  const { result } = await answer(post(server.url, 'tools/call', { ...params, requestState, inputResponses }));
  expect(result?.content?.[0]?.text).toContain('Ada');
});

test('a changed file applies new policy, and a bad file or entry leaves the old one serving', async () => {
  using scratch = files();
  const file = scratch.write('mcp.json', { mcpServers: { a: scripted() }, ferry });
  await using gateway = await serve(['--config', file]);
  const pid = async (): Promise<unknown> => (await callTool(gateway.url, 'a__pid')).result?.content?.[0]?.text;
  const before = await pid();
  using stream = await listen(gateway.url, { toolsListChanged: true });
  const policy = { rules: [{ effect: 'deny', tool: 'echo' }] };
  renameSync(scratch.write('new.json', { mcpServers: { a: scripted() }, ferry: { ...ferry, policy } }), file);
  await expect.poll(() => stream.heard).toMatchObject([{ method: 'notifications/tools/list_changed' }]);
  expect(await toolNames(gateway.url)).not.toContain('a__echo');

  scratch.write('mcp.json', '{"mcpServers": {\n"a": ');
  await gateway.printed(/not reloaded.*mcp\.json:2: not valid JSON/);
  scratch.write('mcp.json', { mcpServers: { a: { command: 1 } }, ferry: { ...ferry, policy } });
  await gateway.printed(/a\.command: expected string; its old entry goes on serving/);
  expect((await callTool(gateway.url, 'a__echo', { text: 'x' })).status).toBe(403);
  expect([await pid(), typeof before]).toEqual([before, 'string']);
});

test('SIGHUP reloads, and ends the listens of a server that is gone', async () => {
  using scratch = files();
  await using gateway = await serve([
    '--no-watch',
    '--config',
    scratch.write('mcp.json', { mcpServers: { a: scripted() }, ferry }),
  ]);
  using stream = await listen(at(gateway.url, 'a'), { toolsListChanged: true });
  scratch.write('mcp.json', { mcpServers: { b: scripted() }, ferry });
  gateway.process.kill('SIGHUP');
  await expect.poll(() => toolNames(gateway.url)).toContain('b__echo');
  await expect.poll(() => stream.heard.at(-1)?.error?.message).toBe('The server was removed');
});
