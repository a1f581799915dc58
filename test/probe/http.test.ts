import { probe } from 'mcp-ferry';
import { expect, test } from 'vitest';
import { freePort, nginx, nginxBefore } from '../support/nginx.js';
import { fixture, serve } from '../support/processes.js';
import { MODERN } from '../support/wire.js';
import { FlawedHttp } from './flawed-http.js';
import { evidence, found, LEGACY } from './support.js';

test.for([
  ['modern', [MODERN], 'modern-http'],
  ['legacy', LEGACY, 'legacy-http'],
] as const)('a sound %s server has no findings, and is left as it was', async ([era, versions, client]) => {
  await using server = await FlawedHttp.start(era);
  const report = await probe(server.url);
  expect(report).toMatchObject({ transport: 'streamable-http', versions, clients: [client], counts: { tools: 0 } });
  expect(report).toMatchObject({ ok: true, authorization: { kind: 'none' }, findings: [], notes: [] });
  expect(server.seen).not.toContain('tools/call');
  expect(server.seen.length).toBeLessThan(20);
  expect(server.sessions.size).toBe(0);
});

test.for([
  ['modern any-origin', 'fault foreign-origin'],
  ['legacy any-origin', 'fault foreign-origin'],
  ['modern origin-400', 'fault origin-status'],
  ['legacy origin-400', 'fault origin-status'],
  ['modern any-header', 'fault mismatch-accepted'],
  ['modern any-meta', 'fault mismatch-accepted'],
  ['modern any-name', 'fault mismatch-accepted'],
  ['modern mismatch-32600', 'fault mismatch-code'],
  ['modern method-200', 'fault method-status'],
  ['modern any-version', 'fault version-status'],
  ['legacy any-version', 'fault version-status'],
  ['modern GET-404', 'warning get-status'],
  ['legacy GET-404', 'fault get-status'],
  ['modern DELETE-404', 'warning delete-status'],
  ['legacy DELETE-404', 'warning delete-status'],
  ['legacy ended-400', 'fault ended-session-status'],
  ['modern no-hint', 'warning no-buffering-header'],
  ['sse', 'warning sse-only'],
  ['sse any-origin', 'fault foreign-origin, warning sse-only'],
  // 2025-03-26 has no version header, and names no status for a foreign Origin.
  ['legacy old any-version origin-400', ''],
  ['modern auth', ''],
  ['modern auth unnamed', ''],
  ['modern auth no-document', 'fault broken-metadata'],
  ['modern auth html', 'fault broken-metadata'],
  ['modern auth no-issuer', 'fault broken-metadata'],
  ['modern auth unnamed other-resource', 'fault broken-metadata'],
  ['modern auth unnamed no-document', 'warning no-metadata'],
] as const)('%s: %s', async ([flaws, findings]) => {
  await using server = await FlawedHttp.start(flaws);
  expect(found(await probe(server.url)).join(', ')).toBe(findings);
});

test('an HTTP+SSE server is tried in each revision', async () => {
  await using server = await FlawedHttp.start('sse');
  const report = await probe(server.url);
  expect(report).toMatchObject({
    transport: 'http+sse',
    versions: LEGACY,
    clients: ['http+sse'],
    counts: { tools: 0 },
  });
  expect(Object.keys(report.refused)).toEqual([MODERN]);
});

test('a protected server shows what it wants with or without credentials, and the report holds none', async () => {
  await using server = await FlawedHttp.start('modern auth');
  const authorization = { kind: 'oauth', issuers: [new URL('/issuer', server.url).href], scopes: ['read'] };
  const notes = [expect.stringContaining('mcp-ferry login')];
  expect(await probe(server.url)).toMatchObject({ authorization, versions: [], notes });
  const right = await probe({ url: server.url, headers: { Authorization: 'Bearer right' } });
  expect(right).toMatchObject({ authorization, versions: [MODERN], findings: [] });
  const wrong = await probe(`${server.url.replace('//', '//user:hunter2@')}`);
  expect(found(wrong)).toEqual(['fault credentials-refused']);
  expect(JSON.stringify(wrong)).not.toContain('hunter2');
});

test('a wrong path and a closed port are faults', async () => {
  await using server = await FlawedHttp.start('modern');
  const lost = await probe(`${server.url}/nowhere?key=hunter2`);
  expect(found(lost)).toEqual(['fault no-revision']);
  expect(evidence(lost)).toContain('HTTP 404');
  expect(JSON.stringify(lost)).not.toContain('hunter2');
  const closed = await probe(`http://127.0.0.1:${await freePort()}/mcp`);
  expect(found(closed)).toEqual(['fault unreachable']);
  expect(evidence(closed)).toContain('ECONNREFUSED');
});

const GZIP = 'proxy_http_version 1.1; gzip on; gzip_types text/event-stream;';

test.concurrent.for([
  ['modern', 'proxy_http_version 1.0;'],
  ['legacy', 'proxy_http_version 1.0;'],
  ['sse', 'proxy_http_version 1.0;'],
  ['modern', GZIP],
])('nginx that buffers a %s stream is found (%s)', async ([era, directives], { expect }) => {
  await using server = await FlawedHttp.start(`${era} no-hint`);
  const { origin, pathname } = new URL(server.url);
  await using proxy = await nginx(`location / { proxy_pass ${origin}; ${directives} }`);
  expect(found(await probe(proxy.origin + pathname))).toContain('warning buffered-stream');
});

test('a compressed stream that is flushed is not held back', async () => {
  await using server = await FlawedHttp.start('modern');
  await using proxy = await nginx(`location / { proxy_pass ${new URL(server.url).origin}; ${GZIP} }`);
  expect(found(await probe(`${proxy.origin}/mcp`))).toEqual([]);
});

test.concurrent.for(['modern', 'legacy'])('nginx that cuts a quiet %s stream is found', async (era, { expect }) => {
  await using server = await FlawedHttp.start(era);
  await using proxy = await nginxBefore(server.url, 'proxy_read_timeout 3s;');
  const report = await probe(`${proxy.origin}/mcp`, { quietStream: '60s' });
  expect(found(report)).toEqual(['warning quiet-stream-cut']);
  expect(report.quietStream?.survived).toBe(false);
});

test.concurrent('our own serve has no findings, at /mcp, at /sse or behind nginx', async ({ expect }) => {
  await using ferry = await serve(['--keep-alive', '300ms', '--', ...fixture('scripted', 'legacy')]);
  await using proxy = await nginxBefore(ferry.url, 'proxy_read_timeout 3s;');
  const sound = { findings: [], clients: ['modern-http', 'legacy-http', 'http+sse'] };
  expect(await probe(ferry.url)).toMatchObject({ ...sound, versions: [MODERN, ...LEGACY] });
  expect(await probe(ferry.url.replace(/mcp$/, 'sse'))).toMatchObject({ ...sound, versions: LEGACY });
  const proxied = await probe(`${proxy.origin}/mcp`, { quietStream: '4s' });
  expect(proxied).toMatchObject({ ...sound, quietStream: { survived: true } });
});

test.concurrent('our own serve has no fault with a token and --modern-only', async ({ expect }) => {
  await using ferry = await serve(['--modern-only', '--', ...fixture('scripted', 'modern')], {
    MCP_FERRY_TOKEN: 'abc',
  });
  const report = await probe({ url: ferry.url, headers: { authorization: 'Bearer abc' } });
  expect(report).toMatchObject({ ok: true, versions: [MODERN], clients: ['modern-http'] });
  expect(found(report)).toEqual(['warning no-metadata']);
});
