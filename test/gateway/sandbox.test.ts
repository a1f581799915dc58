/** These need Linux with bubblewrap. */
import { chmodSync, copyFileSync, existsSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { fromSandbox } from 'mcp-ferry';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { fixture, type Listening, run, serve } from '../support/processes.js';
import { callTool } from '../support/wire.js';
import { entry, files, readiness } from './support.js';

const scratch = files();
afterAll(() => scratch[Symbol.dispose]());
const path = (name: string): string => join(scratch.path, name);
const program = [process.execPath, scratch.write('project/app/server.mjs', '')];
for (const name of [
  'outside',
  'project/in/a',
  'project/out/a',
  'project/out/locked/a',
  'project/in/keys/a',
  'project/in/.env',
])
  scratch.write(name, 'text');
scratch.write('project/in/usual.env', 'KEY=secret');
scratch.write('project/in/mcp-ferry/logins/a.json', '{}');
copyFileSync(fixture('confined')[1] as string, program[1] as string);
symlinkSync(path('outside'), path('project/in/link'));

async function attempt({ url }: Listening, tool: string, what: string): Promise<unknown> {
  const { result, error } = await callTool(url, tool, { what });
  return result?.content?.[0]?.text ?? error;
}

describe.runIf(process.platform === 'linux')('in a config file', () => {
  let gateway: Listening;
  beforeAll(async () => {
    const servers = {
      own: entry(program, { sandbox: { read: ['app', 'in'], write: ['out'], hide: ['in/keys', 'in/.env'] } }),
      usual: entry(program, { envFile: 'in/usual.env' }),
      host: entry(program, { sandboxEnabled: true }),
      wrapped: entry(program, { sandbox: { wrapper: ['env', 'WRAPPED=yes'] } }),
      wide: entry(program, { sandbox: { write: ['.'], hide: ['in/keys'] } }),
      linked: entry(program, { sandbox: { write: ['.', 'in/link'] } }),
      missing: entry(program, { sandbox: { read: ['nowhere'] } }),
    };
    const sandbox = { filesystem: { allowWrite: ['out'], denyWrite: ['out/locked'], denyRead: ['in/keys'] } };
    const ferry = { patience: '100s', sandbox: { read: ['app'], network: true } };
    gateway = await serve(['--config', scratch.write('project/mcp.json', { servers, sandbox, ferry })], {
      XDG_STATE_HOME: path('project/in'),
    });
  });
  afterAll(() => gateway[Symbol.asyncDispose]());

  test.each([
    ['own__read', 'project/in/a', 'text'],
    ['own__write', 'project/in/a', 'EROFS'],
    ['own__read', 'outside', 'ENOENT'],
    ['own__read', 'project/in/link', 'ENOENT'],
    ['own__read', 'project/in/keys/a', 'ENOENT'],
    ['own__read', 'project/in/.env', 'EACCES'],
    ['own__read', 'project/in/usual.env', 'EACCES'],
    ['own__read', 'project/in/mcp-ferry/logins/a.json', 'ENOENT'],
    ['wide__read', 'project/mcp.json', 'EACCES'],
    ['wide__write', 'project/mcp.json', 'EACCES'],
    ['wide__rename', 'project/in', 'EBUSY'],
    ['wide__write', 'project/in/new', 'done'],
    ['usual__read', 'project/in/a', 'ENOENT'],
    ['host__read', 'project/in/a', 'text'],
    ['host__read', 'project/in/keys/a', 'ENOENT'],
    ['host__write', 'project/in/a', 'EROFS'],
    ['host__write', 'project/out/locked/a', 'EROFS'],
    ['host__write', 'project/out/b', 'done'],
  ])('%s of %s gives %s', async (tool, name, outcome) => {
    expect(await attempt(gateway, tool, path(name))).toBe(outcome);
  });

  test('only a write to a listed path reaches the disk', async () => {
    await attempt(gateway, 'own__write', path('project/out/a'));
    await attempt(gateway, 'own__write', path('outside'));
    expect(['project/out/a', 'outside'].map((name) => readFileSync(path(name), 'utf8'))).toEqual(['written', 'text']);
  });

  test('what a child could redirect is not trusted', async () => {
    expect(gateway.stderr).toContain('changes to it are not followed');
    expect((await readiness(gateway.url)).servers.linked?.reason).toContain('a link that the command could redirect');
  });

  test('there is no network unless it is given', async () => {
    const { port } = new URL(gateway.url);
    const outcomes = await Promise.all(
      ['own', 'host', 'usual'].map((name) => attempt(gateway, `${name}__connect`, port)),
    );
    expect(outcomes).toEqual(['ECONNREFUSED', 'ECONNREFUSED', 'done']);
  });

  test('probe hides the file too', async () => {
    const peek = entry(['cat', 'peek.json'], { sandbox: { read: ['.'] } });
    const { stdout } = await run(['probe', '--config', scratch.write('project/peek.json', { servers: { peek } })]);
    expect(stdout).toContain('Permission denied');
  });

  test('a wrapper runs the command, and an entry whose sandbox is wrong does not run', async () => {
    expect(await attempt(gateway, 'wrapped__env', 'WRAPPED')).toBe('yes');
    expect((await readiness(gateway.url)).servers.missing?.reason).toContain('which does not exist');
  });
});

describe.runIf(process.platform === 'linux')('for one command', () => {
  test('the options confine it', async () => {
    await using server = await serve(['--sandbox-read', path('project'), '--', ...program]);
    expect(await attempt(server, 'read', path('project/in/a'))).toBe('text');
    expect(await attempt(server, 'read', path('outside'))).toBe('ENOENT');
  });

  test('probe confines it too, and names it', async () => {
    const { stdout } = await run(['probe', '--sandbox', '--', 'cat', path('outside')]);
    expect(stdout).toMatch(/^Target +cat\n.*No such file/s);
  });

  test('it is not run if bubblewrap is absent or is refused', async () => {
    const command = [
      'connect',
      '--sandbox',
      '--',
      process.execPath,
      '-e',
      'fs.writeFileSync(process.argv[1], "")',
      path('ran'),
    ];
    expect(await run(command, { PATH: path('project') })).toMatchObject({
      status: 2,
      stderr: expect.stringContaining('bubblewrap'),
    });
    chmodSync(scratch.write('bin/bwrap', '#!/bin/sh\necho no namespaces >&2; exit 1\n'), 0o755);
    const refused = await run(command, { PATH: `${path('bin')}:${process.env.PATH}` });
    expect(refused).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('The sandbox could not be made: no namespaces'),
    });
    expect(existsSync(path('ran'))).toBe(false);
  });

  test('a misspelt rule is refused, not dropped', () => {
    expect(() => fromSandbox('true', [], { hides: ['.env'] } as object)).toThrow('hides');
  });

  test('a URL cannot be confined', async () => {
    expect((await run(['connect', '--sandbox', 'http://127.0.0.1:1/mcp'])).status).toBe(2);
  });
});
