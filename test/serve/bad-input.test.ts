import { beforeAll, expect, test } from 'vitest';
import { begin, callBody, callHeaders, raw, replyTo } from '../support/raw.js';
import { callTool } from '../support/wire.js';
import { shared, textOf } from './scripted.js';

const LIMIT = 2_000_000;
const server = shared('modern', ['--max-message', '2MB', '--log-level', 'debug']);
const good = callBody('echo', '{"text":"SECRET"}', '7');
const nested = (levels: number): string => `{"text":"hi","deep":${'['.repeat(levels - 3)}${']'.repeat(levels - 3)}}`;
const wide = (keys: number): string =>
  JSON.stringify(Object.fromEntries(Array.from({ length: keys }, (_, key) => [key || 'text', 'hi'])));
let bystander: Promise<string>;
let stalled: ReturnType<typeof replyTo>;

async function send(body: string | Buffer, headers = {}): Promise<Record<string, unknown>> {
  const reply = await raw(`${server.url}?key=SECRET`, { ...callHeaders('echo'), ...headers }, body);
  return { status: reply.status, ...JSON.parse(reply.body) };
}

beforeAll(() => {
  bystander = textOf(server.url, 'sleep');
  const upload = begin(server.url, { ...callHeaders('echo'), 'content-length': good.length });
  upload.write(good.slice(0, 20));
  stalled = replyTo(upload);
});

test.each<[string, string | Buffer, number, string, number | undefined]>([
  ['an empty body', '', -32700, 'unexpected end', undefined],
  ['text', 'SECRET', -32700, 'Invalid JSON', undefined],
  ['a cut message', good.slice(0, -5), -32700, 'unexpected end', 7],
  ['two messages', good + good, -32700, 'unexpected character', 7],
  ['a line end in a string', good.replace('SECRET', 'SEC\nRET'), -32700, 'Invalid JSON', 7],
  ['Latin-1', Buffer.from(good.replace('SECRET', 'é'), 'latin1'), -32700, 'UTF-8', 7],
  ['1001 levels', callBody('echo', nested(1001), '7'), -32700, 'deeper than 1000', 7],
  ['100,000 keys', callBody('echo', wide(100_000), '7'), -32700, 'more than 100000 keys', 7],
  ['a scalar', '5', -32600, 'one JSON object', undefined],
  ['a batch', `[${good}]`, -32600, 'one JSON object', undefined],
  ['no jsonrpc', good.replace('"jsonrpc":"2.0",', ''), -32600, 'jsonrpc', 7],
  ['no method', '{"jsonrpc":"2.0","id":7}', -32600, 'method', 7],
  ['a null id', callBody('echo', '{}', 'null'), -32600, '"id"', undefined],
  ['a fraction as id', callBody('echo', '{}', '1.5'), -32600, '"id"', undefined],
  ['params by position', '{"jsonrpc":"2.0","id":7,"method":"tools/call","params":[]}', -32600, 'params', 7],
  ['two ids', good.replace('"id":7', '"id":7,"id":8'), -32600, 'Duplicate key "id"', undefined],
  ['an escaped duplicate', good.replace('"name"', '"na\\u006de":"crash","name"'), -32600, 'Duplicate key "name"', 7],
  ['a key in other case', good.replace('"name"', '"Name":"crash","name"'), -32600, 'Duplicate key "Name"', 7],
  ['a duplicate in _meta', good.replace('"_meta":{', '"_meta":{"a":1,"a":2,'), -32600, 'Duplicate key "a"', 7],
  ['an object as token', callBody('echo', '{}', '7', { progressToken: {} }), -32602, 'progressToken', 7],
])('%s gets 400 and the cause', async (_name, body, code, cause, id) => {
  const reply = await send(body);
  expect(reply).toMatchObject({ status: 400, error: { code, message: expect.stringContaining(cause) } });
  expect(reply.id).toBe(id);
});

test.each([
  ['1000 levels', callBody('echo', nested(1000))],
  ['99,990 keys', callBody('echo', wide(99_990))],
  ['a BOM', `\ufeff${good}`],
  ['indentation with CRLF', JSON.stringify(JSON.parse(good), null, 2).replaceAll('\n', '\r\n')],
])('%s is served', async (_name, body) => {
  expect(await send(body)).toMatchObject({ status: 200, result: {} });
});

test.each([{}, { 'transfer-encoding': 'chunked' }])('the size limit is exact, with headers %o', async (headers) => {
  expect(await send(good.padEnd(LIMIT), headers)).toMatchObject({ status: 200, result: {} });
  expect(await send(good.padEnd(LIMIT + 1), headers)).toMatchObject({
    status: 413,
    error: { code: -32600, message: expect.stringContaining('--max-message') },
  });
});

test('headers may have 16 KiB', async () => {
  const statusOf = async (size: number): Promise<number> =>
    (await raw(server.url, { ...callHeaders('echo'), padding: 'x'.repeat(size) }, good)).status;
  expect([await statusOf(16_000), await statusOf(16_384)]).toEqual([200, 431]);
});

test('a body that arrives a byte at a time is unchanged', async () => {
  const text = 'é世😀'.repeat(100);
  const upload = begin(server.url, callHeaders('echo'));
  for (const byte of Buffer.from(callBody('echo', JSON.stringify({ text })))) upload.write(Buffer.of(byte));
  expect(JSON.parse((await replyTo(upload.end())).body).result.content[0].text).toBe(text);
});

test('a stalled upload gets 408', async () => {
  expect(await stalled).toMatchObject({
    status: 408,
    body: expect.stringContaining('stalled'),
    headers: { connection: 'close' },
  });
});

test('the call that was in flight all along never noticed, and the log holds no piece of a request', async () => {
  expect((await callTool(server.url, 'release')).status).toBe(200);
  expect(await bystander).toBe('slept');
  expect(server.ferry.stderr).toContain('Refused a request');
  expect(server.ferry.stderr).not.toContain('SECRET');
});
