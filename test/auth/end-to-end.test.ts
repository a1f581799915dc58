/** A real authorization server, and a real browser. */
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { createServer } from 'node:http';
import { delimiter, join } from 'node:path';
import { type Browser, chromium, type Page } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { TestClient } from '../support/clients.js';
import { freePort } from '../support/nginx.js';
import { fixture, type Listening, listening, reference } from '../support/processes.js';
import { META, MODERN } from '../support/wire.js';
import { protectedBy, User } from './support.js';

const FLAGS = [
  ...['--disable-gpu', '--disable-quic', '--no-first-run', '--disable-background-networking'],
  ...['--disable-component-update', '--disable-sync', '--no-proxy-server'],
  // Two sites that are not loopback by name. No other name resolves.
  '--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
];
const ECHO = { message: 'hello' };

const user = new User();
const site = createServer((_request, response) => response.end('<!doctype html>'));
let sitePort: number;
let issuer: Listening;
let ferry: Listening;
let browser: Browser;

function events(name: string): number {
  return issuer.stdout.split('\n').filter((line) => line === name).length;
}

async function signIn(page: Page): Promise<void> {
  await page.fill('[name=login]', 'alice');
  await page.fill('[name=password]', 'any');
  await page.click('button[type=submit]');
  await page.getByRole('button', { name: 'Continue' }).click();
}

beforeAll(async () => {
  const executablePath = (process.env.PATH ?? '')
    .split(delimiter)
    .map((path) => join(path, 'chromium'))
    .find(existsSync);
  if (!executablePath) throw new Error('These tests need chromium on the PATH');
  sitePort = await freePort();
  await once(site.listen(sitePort, '127.0.0.1'), 'listening');
  issuer = await listening(fixture('oidc-issuer'));
  const flags = [
    '--require-scope',
    'mcp',
    '--allow-origin',
    `http://allowed.test:${sitePort}`,
    '--introspect-as',
    'ferry',
  ];
  ferry = await protectedBy(issuer.url, flags, { MCP_FERRY_INTROSPECTION_SECRET: 'a+b%c' }, reference('everything'));
  browser = await chromium.launch({ executablePath, args: FLAGS });
  await using host = user.start(['connect', ferry.url]);
  const call = host.call('echo', ECHO);
  const page = await browser.newPage();
  await page.goto(await host.loginUrl());
  await signIn(page);
  await page.getByText('you are logged in').waitFor();
  expect(await call).toBe('Echo: hello');
});

afterAll(async () => {
  await Promise.all([browser?.close(), ferry?.[Symbol.asyncDispose](), issuer?.[Symbol.asyncDispose]()]);
  site.close();
  user[Symbol.dispose]();
});

test.each(['modern', 'legacy'] as const)(
  'after a sign-in, a %s host reaches the server through connect and serve',
  async (era) => {
    await using client = await TestClient.through(era, [ferry.url], { env: user.env });
    expect(await client.call('echo', ECHO)).toBe('Echo: hello');
    expect(events('authorization_code')).toBe(1);
  },
);

test('five processes with one expired, rotating token make one refresh', async () => {
  const before = user.tokens?.refresh;
  user.alter();
  const hosts = Array.from({ length: 5 }, () => user.start(['connect', ferry.url]));
  const answers = await Promise.all(hosts.map((host) => host.call('echo', ECHO)));
  await Promise.all(hosts.map((host) => host[Symbol.asyncDispose]()));
  expect(answers).toEqual(Array(5).fill('Echo: hello'));
  expect([events('refresh_token'), events('error')]).toEqual([1, 0]);
  expect(user.tokens?.refresh).not.toBe(before);
});

test('a page can call from an allowed origin, and cannot from another', async () => {
  const headers = {
    'content-type': 'application/json',
    'mcp-protocol-version': MODERN,
    'mcp-method': 'tools/call',
    'mcp-name': 'echo',
  };
  const params = { name: 'echo', arguments: ECHO, _meta: META };
  const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params });
  const callFrom = async (host: string, token: unknown): Promise<string> => {
    const page = await browser.newPage();
    await page.goto(`http://${host}:${sitePort}/`);
    const init = { method: 'POST', headers: { ...headers, authorization: `Bearer ${token}` }, body };
    return page.evaluate(
      ({ url, init }) =>
        fetch(url, init).then((response) => response.headers.get('www-authenticate') ?? response.text(), String),
      { url: ferry.url, init },
    );
  };
  expect(await callFrom('allowed.test', user.tokens?.access)).toContain('Echo: hello');
  expect(await callFrom('allowed.test', 'wrong')).toContain('resource_metadata=');
  expect(await callFrom('other.test', user.tokens?.access)).toBe('TypeError: Failed to fetch');
});

test('a device code is approved in the browser', async () => {
  using other = new User();
  await using host = other.start(['connect', '--login', 'device', ferry.url]);
  const call = host.call('echo', ECHO);
  const page = await browser.newPage();
  await page.goto(await host.loginUrl());
  await page.getByRole('button', { name: 'Continue' }).click();
  await signIn(page);
  expect(await call).toBe('Echo: hello');
});

test("a machine's opaque token is introspected", async () => {
  const flags = ['--login', 'client-credentials', '--oauth-client-id', 'ferry'];
  await using host = user.start(['connect', ...flags, ferry.url], { MCP_FERRY_OAUTH_CLIENT_SECRET: 'a+b%c' });
  expect(await host.call('echo', ECHO)).toBe('Echo: hello');
  expect(events('client_credentials')).toBe(1);
});

test('logout revokes the grant', async () => {
  const logout = user.start(['logout', ferry.url]);
  expect([await logout.exited, logout.stderr]).toEqual([0, '']);
  await expect.poll(() => events('revoked')).toBe(1);
});
