/** What `probe` finds in servers that others wrote. Each finding here is a rule that the server does break. */
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { localhostOriginValidation, toNodeHandler } from '@modelcontextprotocol/node';
import { createMcpHandler, McpServer } from '@modelcontextprotocol/server';
import { probe } from 'mcp-ferry';
import { expect, test } from 'vitest';
import { fixture, folder, Running, reference } from '../support/processes.js';
import { MODERN } from '../support/wire.js';
import { commandOf, found, LEGACY } from './support.js';

test.for([
  ['streamableHttp', '/mcp', ['fault foreign-origin', 'fault ended-session-status']],
  ['sse', '/sse', ['fault foreign-origin', 'warning sse-only']],
] as const)('server-everything on %s', async ([transport, path, findings]) => {
  using files = folder();
  // Given a port, it would listen on every address.
  const socket = join(files.path, 'socket');
  await using server = new Running(reference('everything', transport), { PORT: socket });
  await server.printed(/on port/);
  const report = await probe(`unix://${socket}#${path}`);
  expect(found(report)).toEqual(findings);
  expect(report.versions).toEqual(LEGACY);
});

test('an SDK 2.x server on stdio speaks every revision', async () => {
  const report = await probe(commandOf(fixture('asking')));
  expect(report).toMatchObject({
    versions: [MODERN, ...LEGACY],
    clients: ['modern-stdio', 'legacy-stdio'],
    findings: [],
  });
});

test.for([
  [true, []],
  [false, ['fault foreign-origin']],
] as const)('an SDK 2.x server on HTTP, with its Origin guard: %s', async ([guarded, findings], { onTestFinished }) => {
  const handler = toNodeHandler(createMcpHandler(() => new McpServer({ name: 'sdk', version: '1' })));
  const guard = localhostOriginValidation();
  const server = createServer((request, response) => {
    if (!guarded || guard(request, response)) void handler(request, response);
  });
  onTestFinished(() => server.close().closeAllConnections());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const report = await probe(`http://127.0.0.1:${(server.address() as AddressInfo).port}/mcp`);
  expect(found(report)).toEqual(findings);
  expect(report.versions).toEqual([MODERN, ...LEGACY]);
});
