/** The README's `ts` blocks and the library page's first are run. They, its other blocks and the examples are compiled. */
import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { beforeAll, expect, test } from 'vitest';
import { connect, ERAS } from '../library/clients.js';
import { Running } from '../support/processes.js';

/** Inside the project, where `mcp-ferry` and the SDKs resolve. */
const FOLDER = resolve('build/snippets');

/** Our structural types must fit both SDK lines. */
const SDK_LINES = `
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { createMcpHandler, type McpServerFactory } from '@modelcontextprotocol/server';
import { clientTransport, fromSdk } from 'mcp-ferry/sdk';

const info = { name: 'a', version: '1' };
await new Client(info).connect(clientTransport(fromSdk(() => new McpServer(info))));
export const eitherWay = (factory: McpServerFactory) => [createMcpHandler(factory), fromSdk(factory)];
`;

function blocksOf(page: string): string[] {
  return [...readFileSync(page, 'utf8').matchAll(/^```ts\r?\n(.*?)^```/gms)].map(([, code]) => `${code}export {};\n`);
}

const [opening = '', ...fragments] = blocksOf('docs/library.md');
const programs = [...blocksOf('README.md'), opening];
let compiled: { status: number | null; stdout: string };

beforeAll(() => {
  rmSync(FOLDER, { recursive: true, force: true });
  mkdirSync(FOLDER, { recursive: true });
  cpSync('examples', join(FOLDER, 'examples'), { recursive: true });
  for (const [name, blocks] of Object.entries({ program: programs, fragment: fragments })) {
    for (const [index, code] of blocks.entries()) writeFileSync(join(FOLDER, `${name}-${index}.ts`), code);
  }
  writeFileSync(join(FOLDER, 'given.d.ts'), "declare const source: import('mcp-ferry').Source;");
  writeFileSync(join(FOLDER, 'sdk-lines.ts'), SDK_LINES);
  const compilerOptions = { strict: true, module: 'nodenext', target: 'es2023', types: ['node'], skipLibCheck: true };
  writeFileSync(join(FOLDER, 'tsconfig.json'), JSON.stringify({ compilerOptions }));
  compiled = spawnSync(resolve('node_modules/.bin/tsc'), ['-p', FOLDER], { encoding: 'utf8' });
});

test('they pass a strict type check', () => {
  expect(compiled).toMatchObject({ status: 0, stdout: '' });
});

test.each([...programs.entries()])('program %i runs', async (index, code) => {
  const args = [join(FOLDER, `program-${index}.js`)];
  if (!code.includes('serveStdio(')) {
    await using running = new Running([process.execPath, ...args]);
    expect(await running.exited, running.stderr).toBe(0);
    return;
  }
  for (const era of ERAS) {
    await using client = await connect(era, new StdioClientTransport({ command: process.execPath, args }));
    const [tool] = (await client.listTools()).tools;
    const given = Object.fromEntries(Object.keys(tool?.inputSchema.properties ?? {}).map((name) => [name, 'Ada']));
    expect(JSON.stringify(await client.callTool({ name: tool?.name ?? '', arguments: given }))).toContain('Ada');
  }
});
