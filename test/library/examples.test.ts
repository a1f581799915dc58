import { readdirSync } from 'node:fs';
import { resolve } from 'node:path';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { expect, test } from 'vitest';
import { listening, Running } from '../support/processes.js';
import { callTool } from '../support/wire.js';
import { connect, ERAS, textOf } from './clients.js';

const SERVERS = ['both-transports', 'express', 'fastify', 'hono', 'middleware'];
const GREET = { name: 'greet', arguments: { name: 'Ada' } };

function example(name: string, ...args: string[]): string[] {
  return [process.execPath, resolve('build/examples', `${name}.js`), ...args];
}

test('every example is run here', () => {
  expect(readdirSync('examples')).toEqual([...SERVERS, 'client', 'greeter'].map((name) => `${name}.ts`).toSorted());
});

test.each(SERVERS)('%s serves both eras over HTTP', async (name) => {
  await using server = await listening(example(name, '--http'), { PORT: '0' });
  for (const era of ERAS) {
    await using client = await connect(era, server.url);
    expect(textOf(await client.callTool(GREET))).toBe('Hello, Ada');
  }
});

test.each(ERAS)('both-transports serves a %s client on stdio', async (era) => {
  const [command = '', ...args] = example('both-transports');
  await using client = await connect(era, new StdioClientTransport({ command, args, stderr: 'ignore' }));
  expect(textOf(await client.callTool(GREET))).toBe('Hello, Ada');
});

test('the client calls the server with middleware, which does both of its jobs', async () => {
  await using server = await listening(example('middleware'), { PORT: '0' });
  await using client = new Running(example('client', server.url));
  expect([await client.exited, client.stdout]).toEqual([0, '[{"type":"text","text":"Hello, world"}]\n']);
  expect((await callTool(server.url, 'greet', { name: 'Ada' })).result?._meta).toHaveProperty(['com.example/ms']);
  expect((await callTool(server.url, 'greet', { name: '' })).error?.message).toBe('The name is empty');
});
