/** What a login does with the addresses that a server and its issuer name. All of them end at this file's own listeners. */
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer, type IncomingHttpHeaders, type Server } from 'node:http';
import { type AddressInfo, connect } from 'node:net';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { freePort } from '../support/nginx.js';
import { FERRY, fixture, listening } from '../support/processes.js';
import type { Fields } from '../support/wire.js';
import { Issuer } from './issuer.js';
import { certificate, User } from './support.js';

let issuer: Issuer;
let origin: string;
let described: Fields;
let redirect: string | undefined;
const heard: IncomingHttpHeaders[] = [];
const server = createServer((request, response) => {
  heard.push(request.headers);
  const challenge = `Basic realm="a, Bearer scope=wrong", Bearer resource_metadata="${origin}/metadata", scope=read`;
  if (request.url === '/mcp') response.writeHead(401, { 'www-authenticate': challenge }).end();
  else if (request.url === '/metadata' && redirect) response.writeHead(302, { location: redirect }).end();
  else if (request.url?.startsWith('/metadata')) response.end(JSON.stringify(described));
  else response.writeHead(404).end();
});

async function portOf(listener: Server): Promise<number> {
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  return (listener.address() as AddressInfo).port;
}

async function refusal(user: User, ...flags: string[]): Promise<string> {
  const login = user.start(['login', ...flags, `${origin}/mcp`]);
  expect(await login.exited).toBe(1);
  expect(login.stderr).not.toContain('To log in');
  return login.stderr;
}

beforeAll(async () => {
  issuer = await Issuer.start();
  origin = `http://127.0.0.1:${await portOf(server)}`;
});
beforeEach(() => {
  described = { resource: origin, authorization_servers: [issuer.url] };
  redirect = undefined;
  issuer.metadata = {};
  issuer.seen.length = 0;
  heard.length = 0;
});
afterAll(async () => {
  server.close();
  await issuer[Symbol.asyncDispose]();
});

test('the resource is sent as advertised, and configured headers stay on the origin of the server', async () => {
  using user = new User();
  redirect = '/metadata/moved';
  await user.logIn(`${origin}/mcp`, '--header', 'X-Key: secret');
  expect(issuer.asked('/authorize')).toMatchObject([{ resource: origin, scope: 'read' }]);
  expect(issuer.asked('/token')).toMatchObject([{ resource: origin }]);
  expect(heard.map((headers) => headers['x-key'])).toEqual(['secret', 'secret', 'secret']);
  expect(JSON.stringify(issuer.seen)).not.toContain('x-key');
});

test('a redirect of metadata to another origin is not followed', async () => {
  using user = new User();
  redirect = `${issuer.url}/elsewhere`;
  await refusal(user);
  expect(issuer.seen).toEqual([]);
});

test.each([
  [{ authorization_endpoint: 'file:///login.html' }, /must be HTTPS/],
  [{ authorization_endpoint: 'javascript:void(0)' }, /must be HTTPS/],
  [{ authorization_endpoint: 'http://issuer.test/authorize' }, /must be HTTPS/],
  [{ authorization_endpoint: 'https://a$(b).test/authorize' }, /impossible host/],
  [{ code_challenge_methods_supported: undefined }, /PKCE/],
  [{ registration_endpoint: undefined }, /--oauth-client-id/],
  [{ issuer: 'https://issuer.test' }, /names another issuer/],
])('an issuer with %j is refused', async (metadata, message) => {
  using user = new User();
  issuer.metadata = metadata;
  expect(await refusal(user)).toMatch(message);
});

test('the browser is given one argument, with nothing in it that a shell would read', async () => {
  using user = new User();
  const [browser, shown] = [join(user.path, 'my browser'), join(user.path, 'shown')];
  writeFileSync(browser, `#!/bin/sh\nprintf '%s\\n' "$@" > '${shown}.tmp' && mv '${shown}.tmp' '${shown}'\n`, {
    mode: 0o700,
  });
  issuer.metadata = { authorization_endpoint: `${issuer.url}/a$(b);'c'|d?e=\`f\`` };
  await using _login = user.start(['login', `${origin}/mcp`], { BROWSER: browser });
  await expect.poll(() => existsSync(shown)).toBe(true);
  const given = readFileSync(shown, 'utf8');
  expect(given).toMatch(/^[\w%&+./:=?~-]+\n$/);
  expect(decodeURIComponent(new URL(given).pathname)).toBe("/a$(b);'c'|d");
});

test('a preset client is not offered to an issuer that the server names later', async () => {
  using user = new User();
  const callback = `http://localhost:${await freePort()}/oauth/back`;
  await user.logIn(`${origin}/mcp`, '--oauth-client-id', 'mine', '--oauth-redirect-url', callback);
  expect(issuer.asked('/authorize')).toMatchObject([{ client_id: 'mine', redirect_uri: callback }]);
  await using next = await Issuer.start();
  described.authorization_servers = [next.url];
  expect(await refusal(user, '--oauth-client-id', 'mine')).toMatch(/another issuer than the client is registered with/);
  expect(await refusal(user, '--oauth-issuer', issuer.url)).toMatch(/does not name the issuer/);
  expect(JSON.stringify(next.seen)).not.toContain('mine');
});

test('over TLS and through a proxy, with a private authority on both sides', async () => {
  using user = new User();
  const tls = certificate(user.path);
  await using remote = await Issuer.start(tls, 'issuer.test');
  const port = await freePort();
  const ours = [`mcp.test:${port}`, new URL(remote.url).host];
  const proxy = createServer().on('connect', ({ url = '' }, client) => {
    if (!ours.includes(url)) return void client.destroy();
    const upstream = connect(Number(url.split(':')[1]), '127.0.0.1', () => client.write('HTTP/1.1 200 OK\r\n\r\n'));
    client
      .on('error', () => upstream.destroy())
      .pipe(upstream.on('error', () => client.destroy()))
      .pipe(client);
  });
  const via = `http://127.0.0.1:${await portOf(proxy.unref())}`;
  const env = {
    HTTPS_PROXY: via,
    https_proxy: via,
    NO_PROXY: '',
    no_proxy: '',
    npm_config_https_proxy: via,
    npm_config_no_proxy: '',
    MCP_FERRY_OAUTH_CLIENT_SECRET: 's',
  };
  const url = `https://mcp.test:${port}/mcp`;
  const flags = ['--port', `${port}`, '--tls-cert', tls.certFile, '--tls-key', tls.keyFile, '--ca-file', tls.certFile];
  const named = ['--issuer', remote.url, '--public-url', url];
  await using ferry = await listening(
    [...FERRY, 'serve', ...flags, ...named, '--', ...fixture('scripted', 'modern')],
    env,
  );
  expect(ferry.url).toBe(`https://127.0.0.1:${port}/mcp`);
  const robot = ['--login', 'client-credentials', '--oauth-client-id', 'robot'];
  await using host = user.start(['connect', ...robot, '--ca-file', tls.certFile, url], env);
  expect(await host.call()).toBe('hello');

  const untrusting = user.start(['login', ...robot, url], env);
  expect(await untrusting.exited).toBe(1);
  expect(untrusting.stderr).toMatch(/self.signed certificate/);

  remote.metadata = { token_endpoint: `${issuer.url}/token` };
  const misled = user.start(['login', ...robot, '--ca-file', tls.certFile, url], env);
  expect(await misled.exited).toBe(1);
  expect(misled.stderr).toMatch(/loopback for a server on loopback/);
  expect(issuer.seen).toEqual([]);
  proxy.close();
});
