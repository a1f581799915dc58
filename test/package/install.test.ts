/** What a user gets: the package is built from a copy of the sources, and installed into empty folders. */
import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { folder, listening, Running } from '../support/processes.js';
import { callTool, META } from '../support/wire.js';

/** A git install fetches every development dependency in order to build. */
const INSTALL_TIME = 900_000;
const SOURCES =
  'src schema rolldown.config.js package.json package-lock.json tsconfig.json .gitignore LICENSE README.md CHANGELOG.md';

const SERVER = `
import 'mcp-ferry/stdout-guard';
import { fromHandler, type Source, serveStdio } from 'mcp-ferry';
import { clientTransport, fromSdk } from 'mcp-ferry/sdk';

const source: Source = fromHandler(({ method, params }) =>
  method === 'tools/call' ? { content: [{ type: 'text', text: params.name.toUpperCase() }] } : { tools: [] },
);
// @ts-expect-error The types are real, not any
export const wrong = () => clientTransport(fromSdk(7));
await serveStdio(source);
`;

const root = folder();
const checkout = join(root.path, 'checkout');
let tarball: string;

/** Gives stdout, or rejects with all that the program printed. */
async function sh(cwd: string, command: string, ...args: string[]): Promise<string> {
  const { stdout } = await promisify(execFile)(command, args, { cwd, maxBuffer: 2 ** 26 }).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout;
}

function tool(name: string): string {
  return resolve('node_modules/.bin', name);
}

beforeAll(async () => {
  for (const name of SOURCES.split(' ').filter(existsSync)) cpSync(name, join(checkout, name), { recursive: true });
  await sh(checkout, 'git', 'init', '-q');
  await sh(checkout, 'git', 'add', '.');
  await sh(checkout, 'git', '-c', 'user.name=test', '-c', 'user.email=test@example.com', 'commit', '-qm', 'Sources');
  symlinkSync(resolve('node_modules'), join(checkout, 'node_modules'));
  const printed = await sh(checkout, 'npm', 'pack', '--silent', '--pack-destination', root.path);
  tarball = join(root.path, printed.trim().split('\n').at(-1) as string);
  rmSync(join(checkout, 'node_modules'));
}, INSTALL_TIME);
afterAll(() => root[Symbol.dispose]());

test('publint finds nothing', async () => {
  expect(await sh(root.path, tool('publint'), 'run', '--strict', tarball)).toContain('All good');
});

test('the types resolve for every entry point', async () => {
  const printed = await sh(root.path, tool('attw'), tarball, '--profile', 'esm-only', '--no-definitely-typed');
  expect(printed).toContain('mcp-ferry/sdk');
});

test('the lock file names no registry', () => {
  expect(readFileSync('package-lock.json', 'utf8')).not.toContain('"resolved"');
});

describe.each(['npm pack', 'a git URL'])('installed from %s', (how) => {
  const app = join(root.path, how.replaceAll(' ', '-'));
  const ferry = join(app, 'node_modules/.bin/mcp-ferry');
  const server = [process.execPath, join(app, 'server.mjs')];

  beforeAll(async () => {
    mkdirSync(app);
    writeFileSync(join(app, 'package.json'), '{}');
    writeFileSync(join(app, 'server.mts'), SERVER);
    const spec = how === 'npm pack' ? tarball : `git+${pathToFileURL(checkout)}`;
    await sh(app, 'npm', 'install', '--engine-strict', '--prefer-offline', '--no-audit', '--no-fund', spec);
    // Our declarations are checked too, so one that needs an absent package fails here.
    const flags = '--strict --module nodenext --target es2023 --lib es2023 --types node --skipLibCheck false';
    await sh(app, tool('tsc'), ...flags.split(' '), '--typeRoots', resolve('node_modules/@types'), 'server.mts');
  }, INSTALL_TIME);

  test('the optional peers stay out', () => {
    const peers = Object.keys(JSON.parse(readFileSync('package.json', 'utf8')).peerDependencies);
    // The official client package, which does our OAuth, depends on this one.
    expect(peers.filter((name) => existsSync(join(app, 'node_modules', name)))).toEqual(['@opentelemetry/api']);
  });

  test('serve offers a server written with the library, and connect reaches it', async () => {
    await using serving = await listening([ferry, 'serve', '--port', '0', '--', ...server]);
    expect((await callTool(serving.url, 'shout')).result?.content?.[0]?.text).toBe('SHOUT');
    await using connecting = new Running([ferry, 'connect', serving.url]);
    const params = { name: 'again', _meta: META };
    connecting.process.stdin.end(`${JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params })}\n`);
    expect(await connecting.exited).toBe(0);
    expect(JSON.parse(connecting.stdout).result.content[0].text).toBe('AGAIN');
  });

  test('a feature whose package is absent names the command that installs it', async () => {
    await using running = new Running([ferry, 'serve', '--port', '0', '--metrics', '--', ...server]);
    expect(await running.exited).toBe(2);
    expect(running.stderr).toContain('npm install prom-client');
  });

  test("the command has the package's version", async () => {
    expect(await sh(app, ferry, '--version')).toContain(JSON.parse(readFileSync('package.json', 'utf8')).version);
  });

  test('CommonJS can require it', async () => {
    expect(await sh(app, process.execPath, '-p', "typeof require('mcp-ferry').serveHttp")).toBe('function\n');
  });
});
