import { describe, expect, test } from 'vitest';
import { fixture, run } from '../support/processes.js';
import { callBody, callHeaders, type RawReply, raw } from '../support/raw.js';
import { shared } from './scripted.js';

const APP = 'https://app.example.com';

function call(url: string, headers: Record<string, string>): Promise<RawReply> {
  return raw(url, { ...callHeaders('pid'), ...headers }, callBody('pid'));
}

describe('by default', () => {
  const server = shared('modern');

  test('it listens on loopback', () => {
    expect(new URL(server.url).hostname).toBe('127.0.0.1');
  });

  test.each([
    [{ origin: APP }, '--allow-origin'],
    [{ origin: 'null' }, '--allow-origin'],
    [{ origin: 'http://localhost.example.com' }, '--allow-origin'],
    [{ 'sec-fetch-site': 'cross-site' }, '--allow-origin'],
    [{ host: 'rebound.example.com' }, '--allow-host'],
    [{ host: '127.0.0.1.example.com:8080' }, '--allow-host'],
  ])('%o gets 403 on every binding, with no CORS, and is told of %s', async (headers, option) => {
    const replies = [
      await call(server.url, headers),
      await call(new URL('/messages', server.url).href, headers),
      await raw(new URL('/sse', server.url).href, headers, undefined, 'GET'),
      await raw(server.url, headers, undefined, 'OPTIONS'),
    ];
    for (const reply of replies) {
      expect(reply).toMatchObject({ status: 403, body: expect.stringContaining(option) });
      expect(reply.headers).not.toHaveProperty('access-control-allow-origin');
    }
  });

  test.each<Record<string, string>>([{ origin: 'http://localhost:6274' }, { host: 'LOCALHOST:1' }, { host: '[::1]' }])(
    '%o is served',
    async (headers) => expect((await call(server.url, headers)).status).toBe(200),
  );

  test('a type that a page could send with no preflight is refused, and so is compression', async () => {
    expect((await call(server.url, { 'content-type': 'text/plain' })).status).toBe(415);
    expect((await call(server.url, { 'content-encoding': 'gzip' })).status).toBe(415);
  });

  test('an idle connection is kept for longer than a load balancer keeps it', async () => {
    expect((await call(server.url, {})).headers['keep-alive']).toBe('timeout=75');
  });

  test('binding beyond loopback is refused', async () => {
    const { status, stderr } = await run(['serve', '--port', '0', '--host', '0.0.0.0', '--', ...fixture('scripted')]);
    expect([status, stderr]).toEqual([2, expect.stringMatching(/MCP_FERRY_TOKEN.*--allow-anonymous/)]);
  });
});

describe('with a token, an origin and a host', () => {
  const options = ['--allow-origin', `${APP}/`, '--allow-host', 'MCP.example.com'];
  const server = shared('modern', options, [], { MCP_FERRY_TOKEN: 'sesame' });
  const authorization = 'Bearer sesame';

  test.each(['', 'Bearer sesam', 'Bearer sesame2', 'Basic sesame'])('%j gets 401, with CORS', async (given) => {
    expect(await call(server.url, { origin: APP, authorization: given })).toMatchObject({
      status: 401,
      headers: { 'www-authenticate': expect.stringMatching(/^Bearer/), 'access-control-allow-origin': APP },
    });
  });

  test('a preflight is answered before authentication', async () => {
    const wanted = 'authorization, mcp-method, mcp-param-region';
    const reply = await raw(
      server.url,
      { origin: APP, 'access-control-request-headers': wanted },
      undefined,
      'OPTIONS',
    );
    expect(reply).toMatchObject({ status: 204, headers: { 'access-control-allow-headers': wanted, vary: 'origin' } });
  });

  test('the allowed origin and host are served, and no others', async () => {
    expect(await call(server.url, { authorization, origin: APP, host: 'mcp.example.com:8443' })).toMatchObject({
      status: 200,
      headers: { 'access-control-expose-headers': expect.stringContaining('mcp-session-id') },
    });
    expect((await call(server.url, { authorization, origin: `${APP}:8443` })).status).toBe(403);
    expect((await call(server.url, { authorization, host: 'other.example.com' })).status).toBe(403);
  });

  test('the health checks need no token, and /sse does', async () => {
    const statusOf = async (path: string): Promise<number> => (await fetch(new URL(path, server.url))).status;
    expect(await Promise.all(['/healthz', '/readyz', '/sse'].map(statusOf))).toEqual([200, 200, 401]);
  });
});
