import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { fromHandler, nodeHandler } from 'mcp-ferry';
import { expect, test } from 'vitest';
import { callTool } from '../support/wire.js';

test("a response whose `end` the application has broken is cut, and no other caller's is", async () => {
  await using handler = nodeHandler(fromHandler(() => ({ content: [] })));
  await using server = createServer((request, response) => {
    if (request.headers['x-broken']) response.end = () => JSON.parse('{');
    handler(request, response);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/mcp`;
  const calls = ['yes', undefined, 'yes', undefined].map((broken) =>
    callTool(url, 'any', {}, { headers: { 'x-broken': broken } }),
  );
  const outcomes = (await Promise.allSettled(calls)).map(({ status }) => status);
  expect(outcomes).toEqual(['rejected', 'fulfilled', 'rejected', 'fulfilled']);
});
