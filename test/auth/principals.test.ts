import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Failure, fromCommand, fromHandler, type Principal, serveHttp, stderrLog } from 'mcp-ferry';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { TestClient } from '../support/clients.js';
import { fixture, folder, type Listening, run, serve } from '../support/processes.js';
import { answer, callTool, type Fields, type PostOptions, post, type RpcMessage } from '../support/wire.js';
import { Issuer } from './issuer.js';
import { bearer, protectedBy } from './support.js';

const files = folder();
const tokensFile = join(files.path, 'tokens');
writeFileSync(
  tokensFile,
  '\ufeff# callers\r\nalice a-token==  read,write # the author\r\n\r\nalice = "a-second"\r\nbob:b-token\r\n',
);
afterAll(() => files[Symbol.dispose]());

const textOf = ({ result }: RpcMessage): string => result?.content?.[0]?.text as string;

describe('named tokens, with a key from a header', () => {
  let ferry: Listening;
  const as = (token: string, key = 'one'): PostOptions => bearer(token, { 'x-key': key });
  const [alice, bob] = [as('a-token=='), as('b-token')];

  beforeAll(async () => {
    const flags = ['--tokens-file', tokensFile, '--env-from-header', 'KEY=X-Key', '--tool-scope', 'echo=write'];
    ferry = await serve([...flags, '--', ...fixture('scripted', 'legacy')], { KEY: "the operator's" });
  });
  afterAll(() => ferry[Symbol.asyncDispose]());

  test('a name is a principal, and each principal and value has a child of its own', async () => {
    const callers = [alice, as('a-second'), bob, as('a-token==', 'two')];
    const pids = await Promise.all(callers.map(async (caller) => textOf(await callTool(ferry.url, 'pid', {}, caller))));
    expect(pids[0]).toBe(pids[1]);
    expect(new Set(pids).size).toBe(3);
    const echoes = [alice, bob, as('a-token')].map((caller) => callTool(ferry.url, 'echo', { text: 'a' }, caller));
    expect((await Promise.all(echoes)).map(({ status }) => status)).toEqual([200, 403, 401]);
  });

  test('login to a server that has only fixed tokens says what to pass', async () => {
    const { status, stderr } = await run(['login', ferry.url], { BROWSER: 'true' });
    expect([status, stderr]).toEqual([1, expect.stringMatching(/pass a token with --header\n$/)]);
  });

  test('a value arrives as text, and a missing or impossible one is refused', async () => {
    const value = 'a=b; $(x) "é世" %PATH%';
    const env = textOf(await callTool(ferry.url, 'env', {}, as('b-token', Buffer.from(value).toString('latin1'))));
    expect(JSON.parse(env).KEY).toBe(value);
    expect(env).not.toContain('b-token');
    for (const caller of [
      bearer('b-token'),
      as('b-token', ''),
      as('b-token', '\xff'),
      as('b-token', 'x'.repeat(9000)),
    ]) {
      expect(await callTool(ferry.url, 'env', {}, caller)).toMatchObject({
        status: 400,
        error: { message: expect.stringContaining('X-Key') },
      });
    }
  });

  test('a session is not found by another user, nor with another value, and its owner goes on', async () => {
    await using owner = await TestClient.connect('legacy-http', ferry.url, alice as never);
    const before = await owner.call('pid');
    const session = { 'mcp-session-id': owner.sdk.transport?.sessionId as string };
    const sse = await fetch(ferry.url.replace(/mcp$/, 'sse'), { headers: alice.headers as Record<string, string> });
    const reader = (sse.body as ReadableStream<Uint8Array>).getReader();
    const endpoint = /data: (\S+)/.exec(
      Buffer.from((await reader.read()).value as Uint8Array).toString(),
    )?.[1] as string;
    const send = async (caller: PostOptions, method: string, path: string, more = {}): Promise<number> => {
      const headers = { ...caller.headers, ...more, 'content-type': 'application/json' } as Record<string, string>;
      const body = method === 'POST' ? '{"jsonrpc":"2.0","id":9,"method":"ping"}' : undefined;
      return (await fetch(new URL(path, ferry.url), { method, headers, body })).status;
    };
    for (const other of [bob, as('a-token==', 'two')]) {
      for (const method of ['POST', 'GET', 'DELETE']) expect(await send(other, method, 'mcp', session)).toBe(404);
      expect(await send(other, 'POST', endpoint)).toBe(404);
    }
    expect([await send(alice, 'POST', 'mcp', session), await send(alice, 'POST', endpoint)]).toEqual([200, 202]);
    expect(await owner.call('pid')).toBe(before);
    await reader.cancel();
  });

  test("a parked call is not another user's to finish or to spoil", async () => {
    const question = { message: 'Sure?', requestedSchema: { type: 'object', properties: {} } };
    const _meta = { 'io.modelcontextprotocol/clientCapabilities': { elicitation: {} } };
    const call = { name: 'ask', arguments: { method: 'elicitation/create', params: question }, _meta };
    const { result } = await answer(post(ferry.url, 'tools/call', call, alice));
    const [key] = Object.keys(result?.inputRequests as Fields) as [string];
    const retry = (action: string, caller: PostOptions): Promise<RpcMessage> =>
      answer(
        post(
          ferry.url,
          'tools/call',
          { ...call, requestState: result?.requestState, inputResponses: { [key]: { action } } },
          caller,
        ),
      );
    expect((await retry('decline', bob)).error?.code).toBe(-32602);
    expect(textOf(await retry('cancel', alice))).toContain('cancel');
  });
});

test("a modern server's own state is tied to its caller, across replicas; it may need its key to start", async () => {
  const args = ['--tokens-file', tokensFile, '--env-from-header', 'API_KEY=X-Key', '--isolate', 'shared'];
  const start = (): Promise<Listening> =>
    serve([...args, '--', ...fixture('keyed-server')], { MCP_FERRY_STATE_SECRET: 'sixteen or more letters' });
  await using first = await start();
  await using second = await start();
  expect((await fetch(new URL('/readyz', first.url))).status).toBe(200);
  const call = (url: string, token: string, requestState?: unknown): Promise<RpcMessage> =>
    answer(post(url, 'tools/call', { name: 'any', requestState }, bearer(token, { 'x-key': 'k' })));
  const state = (await call(first.url, 'a-second')).result?.requestState as string;
  for (const stolen of [state, 'step.2 é']) expect((await call(first.url, 'b-token', stolen)).error?.code).toBe(-32602);
  expect((await call(first.url, 'a-second', state.replace('step.2', 'step.3'))).error?.code).toBe(-32602);
  expect(textOf(await call(second.url, 'a-second', state))).toBe('step.2 é');
  expect((await run(['serve', '--port', '0', ...args, '--', 'no-such-command'])).status).toBe(1);
});

test("a gateway's tool needs its scope under both of its names", async () => {
  const [command, ...args] = fixture('scripted', 'modern');
  const config = join(files.path, 'config.json');
  writeFileSync(config, JSON.stringify({ mcpServers: { a: { command, args }, b: { command, args } } }));
  const rules = ['--tool-scope', 'a__pid=write', '--tool-scope', 'argv=write'];
  await using ferry = await serve(['--tokens-file', tokensFile, ...rules, '--config', config]);
  const expected = {
    '/mcp a__pid': 403,
    '/a/mcp pid': 403,
    '/mcp b__argv': 403,
    '/mcp b__pid': 200,
    '/b/mcp pid': 200,
  };
  for (const [where, status] of Object.entries(expected)) {
    const [path = '', tool = ''] = where.split(' ');
    const answered = await callTool(new URL(path, ferry.url).href, tool, {}, bearer('b-token'));
    expect([where, answered.status]).toEqual([where, status]);
  }
});

test('a claim becomes a variable, and one that no process could take spoils nothing', async () => {
  await using issuer = await Issuer.start();
  await using ferry = await protectedBy(issuer.url, ['--env-from-claim', 'WHO=https://mcp.test/who']);
  const call = async (who: unknown): ReturnType<typeof callTool> =>
    callTool(ferry.url, 'env', {}, bearer(await issuer.sign({ aud: ferry.url, 'https://mcp.test/who': who })));
  for (const who of [undefined, null, 'a\0b']) expect((await call(who)).status).toBe(403);
  expect(JSON.parse(textOf(await call('line\nbreak'))).WHO).toBe('line\nbreak');
  expect(JSON.parse(textOf(await call(['a', 1]))).WHO).toBe('["a",1]');
});

test('a verifier function decides in the library, and its failure is a 503', async () => {
  const principals: Record<string, Principal> = {
    good: { id: 'a', scopes: ['use'], env: { FROM: 'verify' } },
    old: { id: 'a', scopes: ['use'], expiresAt: 1 },
    narrow: { id: 'b', scopes: [] },
  };
  const [command = '', ...args] = fixture('scripted', 'modern');
  await using server = await serveHttp(fromCommand(command, args), {
    port: 0,
    log: stderrLog({ level: 'silent' }),
    scopes: { required: ['use'] },
    verify: async (token) => (token === 'broken' ? Promise.reject(new Error('secret detail')) : principals[token]),
  });
  const tokens = ['good', 'old', 'narrow', 'unknown', 'broken'];
  const answers = await Promise.all(tokens.map((token) => callTool(server.url, 'env', {}, bearer(token))));
  expect(answers.map(({ status }) => status)).toEqual([200, 401, 403, 401, 503]);
  expect(JSON.parse(textOf(answers[0] as RpcMessage)).FROM).toBe('verify');
  expect(answers[4]?.error?.message).not.toContain('secret');
});

test("a server's own demand for a scope is given the metadata's URL", async () => {
  const headers = { 'www-authenticate': 'Bearer error="insufficient_scope", scope="write"' };
  const source = fromHandler(() => Promise.reject(new Failure('forbidden', 'No', { headers })));
  await using server = await serveHttp(source, {
    port: 0,
    issuer: 'https://issuer.test',
    publicUrl: 'https://mcp.test/mcp',
    verify: () => ({ id: 'a', scopes: [] }),
  });
  const refusal = await post(server.url, 'prompts/list', {}, bearer('any'));
  expect([refusal.status, refusal.headers.get('www-authenticate')]).toEqual([
    403,
    'Bearer error="insufficient_scope", resource_metadata="https://mcp.test/.well-known/oauth-protected-resource/mcp", scope="write"',
  ]);
});

test('an empty scope is wrong usage, and does not leave the server open', async () => {
  const ran = await run(['serve', '--port', '0', '--tokens-file', tokensFile, '--require-scope', '', '--', 'true']);
  expect([ran.status, ran.stderr]).toEqual([2, expect.stringContaining('empty')]);
});

test.each([
  ['alice t0ps3cret\nt0ps3cret2\n', /line 2 is not/],
  ['alice t0ps3cret\nbob t0ps3cret\n', /bob is listed twice/],
  ['# nobody\n', /holds no token/],
  [Buffer.from('\ufeffalice t0ps3cret', 'utf16le'), /line 1 .* UTF-8/],
])('a wrong tokens file is refused without showing a token (%#)', async (content, message) => {
  writeFileSync(join(files.path, 'wrong'), content);
  const { status, stderr } = await run([
    'serve',
    '--port',
    '0',
    '--tokens-file',
    join(files.path, 'wrong'),
    '--',
    'true',
  ]);
  expect([status, stderr.includes('t0ps3cret')]).toEqual([2, false]);
  expect(stderr).toMatch(message);
});
