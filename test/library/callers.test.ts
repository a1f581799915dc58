/** Who a mounted handler takes its caller to be. Requests are handed over in memory, or on loopback. */
import {
  type AuthInfo,
  fetchHandler,
  fromHandler,
  type HttpOptions,
  nodeHandler,
  type RequestDetails,
} from 'mcp-ferry';
import { expect, test } from 'vitest';
import { answer, callTool, META, MODERN } from '../support/wire.js';
import { recorder, text, textOf } from './clients.js';
import { host } from './hosts.js';

const source = fromHandler(({ method }, { principal }) => (method === 'tools/call' ? text(principal.id) : undefined));
const AFAR = '192.0.2.7';
const ANN: AuthInfo = { token: 'one', clientId: 'app', scopes: [], extra: { iss: 'idp', sub: 'ann' } };

function request(headers: Record<string, string> = {}, body?: ReadableStream): Request {
  const params = { name: 'who', _meta: META };
  const mirrored = { 'mcp-protocol-version': MODERN, 'mcp-method': 'tools/call', 'mcp-name': 'who' };
  return new Request('http://localhost:3000/api/tools', {
    method: 'POST',
    headers: { 'content-type': 'application/json', ...mirrored, ...headers },
    body: body ?? JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params }),
    duplex: 'half',
  });
}

async function who(options: HttpOptions, details: RequestDetails, headers?: Record<string, string>): Promise<unknown> {
  await using mcp = fetchHandler(source, { log: recorder(), allowHosts: ['mcp.example.com'], ...options });
  const { result, status } = await answer(mcp(request(headers), details));
  return textOf(result) ?? status;
}

test.each<[string, HttpOptions, RequestDetails, Record<string, string>, unknown]>([
  ['on this machine', {}, { remoteAddress: '::ffff:127.0.0.1' }, {}, 'local'],
  ['through a proxy on this machine', {}, { remoteAddress: '::1' }, { 'x-forwarded-for': AFAR }, 'anonymous'],
  ['through one that keeps Host', {}, { remoteAddress: '::1' }, { host: 'mcp.example.com' }, 'anonymous'],
  ["with the application's own cookie", {}, { remoteAddress: '::1' }, { cookie: 'user=ann' }, 'anonymous'],
  ['from another machine, claiming to be local', {}, { remoteAddress: AFAR }, {}, 403],
  ['from another machine, if that is allowed', { allowAnonymous: true }, { remoteAddress: AFAR }, {}, 'anonymous'],
  ['with no address', {}, {}, {}, 'anonymous'],
  ['with no address, at a public name', {}, {}, { host: 'mcp.example.com' }, 403],
  ['with no address, forwarded from afar', {}, {}, { 'x-forwarded-for': `${AFAR}, ::1` }, 403],
  ["with the application's authInfo", {}, { remoteAddress: AFAR, authInfo: ANN }, {}, '["idp","ann"]'],
  ['with something else as authInfo', {}, { remoteAddress: AFAR, authInfo: { sub: 'ann' } as never }, {}, 403],
  ['with our token', { token: 's3' }, { remoteAddress: AFAR }, { authorization: 'Bearer s3' }, 'token'],
  ['without our token', { token: 's3' }, { remoteAddress: '::1', authInfo: ANN }, {}, 401],
])('a caller %s', async (_how, options, details, headers, expected) => {
  expect(await who(options, details, headers)).toBe(expected);
});

test('users of one OAuth client are not one principal', async () => {
  const [one, two] = ['one', 'two'].map((token) => who({}, { authInfo: { token, clientId: 'app', scopes: [] } }));
  expect(await one).toMatch(/^token:[\da-f]{64}$/);
  expect(await two).not.toBe(await one);
});

test('the operator is warned once when callers cannot be placed', async () => {
  const log = recorder();
  await using mcp = fetchHandler(source, { log });
  await mcp(request());
  await mcp(request());
  expect(log.lines).toEqual([expect.stringContaining('remoteAddress')]);
});

test("nodeHandler reads the socket's address", async () => {
  await using mcp = nodeHandler(source);
  await using server = await host((incoming, response) => {
    const value = incoming.headers['x-pretend-address'];
    if (value) Object.defineProperty(incoming.socket, 'remoteAddress', { value });
    mcp(incoming, response);
  });
  expect(textOf((await callTool(server.origin, 'who')).result)).toBe('local');
  expect((await callTool(server.origin, 'who', {}, { headers: { 'x-pretend-address': AFAR } })).status).toBe(403);
});

test('an endless body is refused at the limit', async () => {
  await using mcp = fetchHandler(source, { maxMessage: '10kB', allowAnonymous: true });
  const endless = new ReadableStream({ pull: (controller) => controller.enqueue(new Uint8Array(1000)) });
  expect((await mcp(request({}, endless))).status).toBe(413);
});

test('large bodies take turns at the buffer, and give it back', async () => {
  await using mcp = fetchHandler(source, { maxBuffered: '100kB', allowAnonymous: true });
  const body = (await request().text()) + ' '.repeat(300_000);
  const large = (): Request =>
    request({}, ReadableStream.from(body.match(/.{1,50000}/g)?.map((part) => Buffer.from(part)) ?? []));
  const answers = await Promise.all([large(), large(), large()].map((one) => answer(mcp(one))));
  expect(answers.map(({ result }) => textOf(result))).toEqual(['anonymous', 'anonymous', 'anonymous']);
  const broken = new ReadableStream({ pull: (controller) => controller.error(new Error('Cut')) });
  expect((await mcp(request({}, broken))).status).toBe(400);
});
