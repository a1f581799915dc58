import { PassThrough } from 'node:stream';
import { fromHandler, serveStdio } from 'mcp-ferry';
import { expect, test } from 'vitest';
import { fixture, Running, run } from '../support/processes.js';
import { META } from '../support/wire.js';
import { text, textOf } from './clients.js';

function line(id: number, say = 'hé'): string {
  const params = { name: 'say', arguments: { say }, _meta: META };
  return `${JSON.stringify({ jsonrpc: '2.0', id, method: 'tools/call', params })}\n`;
}

/** Throws if a line is not JSON. */
function texts(stdout: string): unknown[] {
  return stdout.split(/(?<=\n)/).map((one) => textOf(JSON.parse(one).result));
}

test('every print goes to stderr, from loading to exit, and end of input closes with a timer open', async () => {
  await using server = new Running(fixture('noisy-server'));
  const large = 'x'.repeat(2_000_000);
  server.process.stdin.end(line(1, large));
  expect(await server.exited).toBe(0);
  expect(texts(server.stdout)).toEqual([large]);
  for (const how of [
    'while loading',
    'by console.info',
    'by console.table',
    'by write',
    'by a pipe',
    'after closing',
    'at exit',
  ])
    expect(server.stderr).toContain(how);
});

test('serveStdio guards stdout without the import, and the import of the library alone does not', async () => {
  const script = `
    import { fromHandler, serveStdio } from 'mcp-ferry';
    import 'mcp-ferry/sdk';
    console.log(JSON.stringify([process.getActiveResourcesInfo().filter((name) => !/Req|Pipe/.test(name))]));
    await serveStdio(fromHandler(() => undefined));
    console.log('later');`;
  await using server = new Running([process.execPath, '--input-type=module', '-e', script]);
  server.process.stdin.end();
  expect(await server.exited).toBe(0);
  expect([server.stdout, server.stderr]).toEqual(['[[]]\n', 'later\n']);
});

test.each(['stdout', 'stdout and stderr'])('a host that closes %s, but not stdin, ends it cleanly', async (which) => {
  await using server = new Running(fixture('noisy-server'));
  await server.printed(/tick/);
  server.process.stdout.destroy();
  if (which !== 'stdout') server.process.stderr.destroy();
  server.process.stdin.write(line(1));
  expect(await server.exited).toBe(0);
  expect(server.stderr).not.toContain('EPIPE');
});

test('connect cures what no guard in the process can catch', async () => {
  await using alone = new Running(fixture('noisy-server', 'raw'));
  alone.process.stdin.end(line(1));
  await alone.exited;
  expect(() => texts(alone.stdout)).toThrow(SyntaxError);
  const cured = await run(['connect', '--', ...fixture('noisy-server', 'raw')], {}, line(1));
  expect(texts(cured.stdout)).toEqual(['hé']);
  expect(cured.stderr).toContain('printed by native code');
});

test('other streams leave stdout alone, and a signal that has already aborted closes the server', async () => {
  const { write } = process.stdout;
  const source = fromHandler(() => text('hi'));
  const [input, output] = [new PassThrough(), new PassThrough()];
  await using server = await serveStdio(source, { input, output });
  input.end(line(1));
  expect(texts(Buffer.concat(await output.toArray()).toString())).toEqual(['hi']);
  await server.closed;
  expect(process.stdout.write).toBe(write);
  const streams = { input: new PassThrough(), output: new PassThrough().resume() };
  await (await serveStdio(source, { ...streams, signal: AbortSignal.abort() })).closed;
  expect(streams.output.writableEnded).toBe(true);
});
