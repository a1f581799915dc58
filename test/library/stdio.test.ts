import { spawnSync } from 'node:child_process';
import { closeSync, openSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PassThrough, Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { fromHandler, serveStdio } from 'mcp-ferry';
import { expect, test } from 'vitest';
import { fixture, folder, Running, run } from '../support/processes.js';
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

/** A server that echoes, in a program that may use stdin `before` it starts, `during` a call, and `after` it closes. */
function sharingStdin({ before = '', during = '', after = '', options = '' }): string[] {
  const script = `
    import { fromHandler, serveStdio } from 'mcp-ferry';
    ${before};
    const close = async () => (await starting).close();
    const starting = serveStdio(fromHandler(({ method, params }) => {
      if (method !== 'tools/call') return { tools: [] };
      ${during};
      return { content: [{ type: 'text', text: params.arguments.say }] };
    }), { ${options} });
    await (await starting).closed;
    ${after};`;
  return [process.execPath, '--input-type=module', '-e', script];
}

test('long and short lines arrive whole and in order, the last with no line end', async () => {
  await using server = new Running(sharingStdin({}));
  // The second is longer than the buffer that stdin is read into.
  const said = ['é'.repeat(300_000), 'x'.repeat(17_000_000), 'short', '世'.repeat(1_000_000), 'last'];
  server.process.stdin.end(
    said
      .map((say, id) => line(id, say))
      .join('')
      .trimEnd(),
  );
  expect(await server.exited).toBe(0);
  expect(texts(server.stdout).map((echo, id) => echo === said[id])).toEqual(said.map(() => true));
});

test.each([
  ['leaves it alone', {}],
  ['has resumed it', { before: 'process.stdin.resume()' }],
  ['has paused it', { before: 'process.stdin.pause()' }],
  ['has tried to read it', { before: 'process.stdin.read()' }],
  ['has set its encoding', { before: 'process.stdin.setEncoding("utf8").pause()' }],
  ['resumes it later', { during: 'process.stdin.resume()' }],
  ['reads it later', { during: 'process.stdin.read()' }],
  ['listens to it later', { during: 'process.stdin.on("data", () => {})' }],
])('a program that %s loses nothing of stdin, and sees its end', async (_what, uses) => {
  const before = `process.stdin.on('end', () => console.log('ended')); ${'before' in uses ? uses.before : ''}`;
  await using server = new Running(sharingStdin({ ...uses, before }));
  const second = line(2, 'ü'.repeat(100_000));
  server.process.stdin.write(line(1) + second.slice(0, 500));
  await expect.poll(() => server.stdout).toContain('\n');
  server.process.stdin.end(second.slice(500));
  expect(await server.exited).toBe(0);
  expect(texts(server.stdout)).toEqual(['hé', 'ü'.repeat(100_000)]);
  expect(server.stderr).toBe('ended\n');
});

test.each([
  ['closes the server', 'close()'],
  ['destroys stdin', 'process.stdin.destroy()'],
])('a program that %s exits while the host keeps stdin open', async (_what, action) => {
  await using server = new Running(sharingStdin({ during: `setImmediate(() => ${action})` }));
  server.process.stdin.write(line(1));
  expect(await server.exited).toBe(0);
  expect(texts(server.stdout)).toEqual(['hé']);
});

test('after close(), the program can read stdin itself', async () => {
  const after = 'console.log("closed"); process.stdin.pipe(process.stderr)';
  await using server = new Running(sharingStdin({ during: 'setImmediate(close)', after }));
  server.process.stdin.write(line(1));
  await server.printed(/closed/);
  server.process.stdin.end('its own');
  expect([await server.exited, server.stderr]).toEqual([0, 'closed\nits own']);
});

test('a host that does not read is not read either, and loses nothing', async () => {
  const during = 'process.stderr.write(".")';
  await using server = new Running(sharingStdin({ during, options: 'maxMessage: 200_000' }));
  const said = Array.from({ length: 300 }, (_none, id) => `${id}`.padEnd(100_000));
  server.process.stdout.pause();
  server.process.stdin.end(said.map((say, id) => line(id, say)).join(''));
  await server.printed(/\.{40}/);
  await sleep(300);
  expect(server.stderr.length).toBeLessThan(150);
  server.process.stdout.resume();
  expect(await server.exited).toBe(0);
  expect(texts(server.stdout).map((echo, id) => echo === said[id])).toEqual(said.map(() => true));
});

test('stdin may be a file', () => {
  using files = folder();
  const path = join(files.path, 'calls');
  writeFileSync(path, line(1) + line(2, 'two'));
  const [command, ...args] = sharingStdin({});
  const file = openSync(path, 'r');
  const { status, stdout } = spawnSync(command as string, args, { stdio: [file], encoding: 'utf8', timeout: 30_000 });
  closeSync(file);
  expect([status, texts(stdout)]).toEqual([0, ['hé', 'two']]);
});

test('an input may give text, or have ended already', async () => {
  const source = fromHandler(({ method, params }) => text(method === 'tools/call' ? `${params.arguments.say}` : ''));
  const [input, output] = [Readable.from([line(1, 'é世')]), new PassThrough()];
  await using _server = await serveStdio(source, { input, output });
  expect(texts(Buffer.concat(await output.toArray()).toString())).toEqual(['é世']);
  const late = new PassThrough().resume();
  await (await serveStdio(source, { input, output: late })).closed;
  expect(late.writableEnded).toBe(true);
});
