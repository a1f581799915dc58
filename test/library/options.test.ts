import * as ferry from 'mcp-ferry';
import { clientTransport, fromSdk } from 'mcp-ferry/sdk';
import { expect, test } from 'vitest';
import { callTool } from '../support/wire.js';
import { text, textOf } from './clients.js';

const { fetchHandler, fromCommand, fromHandler, fromUrl, nodeHandler, serveHttp, serveStdio } = ferry;
const source = fromHandler(({ method, params }) =>
  method === 'tools/call' ? text(JSON.stringify(params.arguments)) : undefined,
);
const wrong = (value: unknown): never => value as never;

test.each<[() => unknown, RegExp]>([
  [
    () => serveHttp(source, wrong({ allowOrigin: ['https://a.example'] })),
    /no option "allowOrigin". Did you mean "allowOrigins"/,
  ],
  [() => serveHttp(source, wrong({ port: '8080' })), /"port" option of serveHttp must be a number/],
  [() => serveHttp(source, wrong({ allowAnonymous: 'false' })), /must be true or false/],
  [() => serveHttp(source, wrong(8080)), /takes its options as an object/],
  [() => serveHttp(source, { port: 70_000 }), /^port takes a number from 0/],
  [() => serveHttp(source, { port: 0, keepAlive: '10' }), /^keepAlive must .* carry a unit/],
  [() => serveHttp(wrong(() => ({}))), /takes a source; make one with fromSdk/],
  [() => serveHttp(wrong(Promise.resolve(source))), /await it first/],
  [() => serveStdio(source, wrong({ port: 1 })), /serveStdio has no option "port". It takes .*maxMessage/],
  [() => nodeHandler(source, wrong({ allowHosts: 'a.example' })), /must be an array of strings/],
  [() => nodeHandler(source, { allowOrigins: ['a.example'] }), /^allowOrigins takes a scheme and a host/],
  [() => fetchHandler(source, wrong({ log: console.log })), /methods debug, info, warn, error/],
  [() => clientTransport(source, wrong({ token: 'x' })), /clientTransport has no option "token"/],
  [() => fromCommand('node', wrong([1])), /an array of arguments/],
  [() => fromCommand('node', [], wrong({ env: { PORT: 1 } })), /a plain object of strings/],
  [() => fromUrl('http://127.0.0.1:1', wrong({ headers: new Headers({ a: 'b' }) })), /a plain object of strings/],
  [() => fromHandler(wrong({})), /takes a function/],
  [() => fromSdk(wrong({})), /takes a function that makes a server/],
  [
    () =>
      fromSdk(
        wrong(() => {}),
        { maxChildren: 0 },
      ),
    /^maxChildren takes a whole number/,
  ],
])('%s', async (call, message) => {
  const error = await (async () => call())().catch((thrown) => thrown);
  expect(error).toBeInstanceOf(ferry.UsageError);
  expect((error as Error).message).toMatch(message);
});

test("a user's middleware reads, rewrites and answers with what the root exports", async () => {
  const own: ferry.Middleware = (next) =>
    ferry.wrap(next, {
      async request(request, call) {
        const name = request.params.get('name')?.string;
        if (name === 'own') return ferry.resultResponse({ ...text(call.principal.id), resultType: 'complete' });
        if (name === 'barred') throw new ferry.Failure('forbidden', 'Not this one');
        const params = request.params.with('arguments', ferry.Json.object({ added: true }));
        const response = await next.request(ferry.withParams(request, params), call);
        return response.result ? ferry.withResult(response, response.result.with('seen', true)) : response;
      },
    });
  await using server = await serveHttp(source, { port: 0, middleware: [own] });
  expect((await callTool(server.url, 'any')).result).toMatchObject({ ...text('{"added":true}'), seen: true });
  expect(textOf((await callTool(server.url, 'own')).result)).toBe('local');
  expect((await callTool(server.url, 'barred')).status).toBe(403);
});
