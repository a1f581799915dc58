/** Scopes beside policy and monitoring, and for callers that an application has authenticated. */
import {
  type AuthInfo,
  audit,
  fromHandler,
  type HttpOptions,
  type LogFields,
  metrics,
  nodeHandler,
  policy,
  serveHttp,
  stderrLog,
} from 'mcp-ferry';
import { expect, test } from 'vitest';
import { recorder, text, textOf } from '../library/clients.js';
import { host } from '../library/hosts.js';
import { JSON_POST, rpc } from '../policy/support.js';
import { answer, callTool, post, type RpcMessage } from '../support/wire.js';
import { bearer } from './support.js';

const source = fromHandler(({ method, params }, { principal }) => {
  if (method !== 'tools/call') return undefined;
  if (params.name !== 'ask') return text(principal.scopes.join(' '));
  return params.requestState ? text(`${params.requestState}`) : { resultType: 'input_required', requestState: 'own' };
});
const tokens = [
  { name: 'root', token: 'root', scopes: ['admin'] },
  { name: 'ann', token: 'ann', scopes: ['use'] },
  { name: 'bob', token: 'bob' },
];

test('an implied scope counts for policy, metrics and the server too', async () => {
  await using server = await serveHttp(source, {
    port: 0,
    tokens,
    scopes: { implies: { admin: ['write'], write: ['read'] } },
    middleware: [metrics({ scope: 'read' }), policy({ default: 'deny', rules: [{ effect: 'allow', scope: 'read' }] })],
  });
  expect(textOf((await callTool(server.url, 'who', {}, bearer('root'))).result)).toBe('admin write read');
  expect((await callTool(server.url, 'who', {}, bearer('ann'))).status).toBe(403);
  expect((await fetch(new URL('/metrics', server.url), bearer('root') as RequestInit)).status).toBe(200);
});

test('each refusal for a scope is audited once, and a URL cannot invent a server', async () => {
  const lines: unknown[] = [];
  const log = { ...stderrLog(), info: (_message: string, fields?: LogFields) => void lines.push(fields) };
  const scopes = { required: ['use'], tools: { erase: ['write'] } };
  await using server = await serveHttp(source, { port: 0, tokens, scopes, middleware: [audit({ log })] });
  const send = async (path: string, token: string): Promise<number> => {
    const headers = { ...JSON_POST, authorization: `Bearer ${token}` };
    const body = JSON.stringify(rpc('tools/call', { name: 'erase' }));
    return (await fetch(new URL(path, server.url), { method: 'POST', headers, body })).status;
  };
  expect((await callTool(server.url, 'who', {}, bearer('bob'))).status).toBe(403);
  expect((await callTool(server.url, 'erase', {}, bearer('ann'))).status).toBe(403);
  expect((await post(server.url, 'Tools/Call', { name: 'erase' }, bearer('ann'))).status).toBe(403);
  expect([await send('/mcp', 'bob'), await send('/invented/messages', 'ann')]).toEqual([403, 404]);
  expect(lines).toMatchObject([
    { principal: 'bob', tool: 'who', outcome: 'forbidden' },
    { principal: 'ann', tool: 'erase', outcome: 'forbidden' },
    { principal: 'ann', method: 'Tools/Call' },
    { principal: 'bob', method: 'POST', outcome: 'forbidden' },
  ]);
});

/** An application whose own authentication takes a token for a user's name. */
async function application(options: HttpOptions): Promise<AsyncDisposable & { origin: string }> {
  const mcp = nodeHandler(source, options);
  const server = await host((request, response) => {
    const user = tokens.find(({ token }) => request.headers.authorization === `Bearer ${token}`);
    const auth: AuthInfo | undefined = user && { clientId: 'app', scopes: [], ...user, extra: { sub: user.name } };
    mcp(Object.assign(request, { auth }), response);
  });
  return { ...server, [Symbol.asyncDispose]: () => mcp.close().then(server[Symbol.asyncDispose]) };
}

test("scope rules hold for an application's own authInfo", async () => {
  await using app = await application({ scopes: { tools: { erase: ['write'] }, implies: { admin: ['write'] } } });
  const calls = [bearer('root'), bearer('ann'), {}].map((caller) => callTool(app.origin, 'erase', {}, caller));
  expect((await Promise.all(calls)).map(({ status }) => status)).toEqual([200, 403, 403]);
});

test("a requestState is tied to an application's user, and the log says what replicas need", async () => {
  const log = recorder();
  await using first = await application({});
  await using second = await application({ log });
  const ask = (url: string, token: string, requestState?: unknown): Promise<RpcMessage> =>
    answer(post(url, 'tools/call', { name: 'ask', requestState }, bearer(token)));
  const state = (await ask(first.origin, 'ann')).result?.requestState;
  for (const stolen of [state, 'own']) expect((await ask(first.origin, 'bob', stolen)).error?.code).toBe(-32602);
  expect(textOf((await ask(first.origin, 'ann', state)).result)).toBe('own');
  await Promise.all([ask(second.origin, 'ann', state), ask(second.origin, 'ann', state)]);
  expect(log.lines).toEqual([expect.stringContaining('stateSecret')]);
  expect((await ask(first.origin, 'nobody')).result?.requestState).toBe('own');
});

test('a misspelt option is refused, since ignoring it would let everyone in', () => {
  expect(() => nodeHandler(source, { scopes: { tool: { erase: ['write'] } } as never })).toThrow('has no "tool"');
  expect(() => policy({ rules: [], defaults: 'deny' } as never)).toThrow('Did you mean "default"');
  expect(() => metrics({ scopes: 'ops' } as never)).toThrow('Did you mean "scope"');
});
