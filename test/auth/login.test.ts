import { once } from 'node:events';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { TestClient } from '../support/clients.js';
import { type Listening, serve } from '../support/processes.js';
import { callTool } from '../support/wire.js';
import { Issuer } from './issuer.js';
import { protectedBy, User } from './support.js';

let issuer: Issuer;
let ferry: Listening;
let url: string;

beforeAll(async () => {
  issuer = await Issuer.start();
  ferry = await protectedBy(issuer.url, [
    '--require-scope',
    'use',
    '--tool-scope',
    'pid=admin',
    '--audience',
    'api://Ferry',
  ]);
  url = ferry.url;
});
beforeEach(() => {
  Object.assign(issuer, { down: undefined, audience: undefined, metadata: {} });
  issuer.seen.length = 0;
});
afterAll(async () => {
  await ferry[Symbol.asyncDispose]();
  await issuer[Symbol.asyncDispose]();
});

test('login stores tokens for the owner alone; they serve with nothing heavy loaded; logout revokes them', async () => {
  using user = new User();
  await user.logIn(url);
  const file = user.file as string;
  expect([statSync(file).mode & 0o777, statSync(dirname(file)).mode & 0o777]).toEqual([0o600, 0o700]);
  expect(JSON.parse(readFileSync(file, 'utf8'))).toMatchObject({
    version: 1,
    logins: [{ metadata: { issuer: issuer.url } }],
  });
  expect(issuer.asked('/register')).toMatchObject([{ application_type: 'native' }]);
  expect(issuer.asked('authorization_code')).toMatchObject([{ resource: url }]);

  await using host = user.start(['connect', `${url}/`], { NODE_DEBUG: 'esm' });
  expect(await host.call()).toBe('hello');
  expect(host.stderr).toContain('node_modules/eventsource-parser/');
  expect(host.stderr).not.toMatch(/node_modules\/(?:jose|proper-lockfile|@modelcontextprotocol|open)\//);
  await using other = user.start(['connect', '--oauth-profile', 'work', '--login', 'never', url]);
  expect(await other.call()).toMatch(/mcp-ferry login/);

  const { refresh } = user.tokens ?? {};
  const logout = user.start(['logout', url]);
  expect([await logout.exited, logout.stdout, user.file]).toEqual([0, 'Logged out.\n', undefined]);
  expect(issuer.asked('/revoke')).toMatchObject([{ token: refresh }]);
});

test('two processes that need a login make one, and a stray visit to the callback does not end it', async () => {
  using user = new User();
  await using first = user.start(['connect', url]);
  await using second = user.start(['connect', url]);
  const calls = [first.call()];
  const callback = new URL(await first.loginUrl()).searchParams.get('redirect_uri');
  calls.push(second.call());
  await second.printed(/Waiting for a login that another process started. To log in, open/);
  expect((await fetch(`${callback}?code=x&state=other`)).status).toBe(400);
  expect(await first.approve()).toMatch(/logged in/);
  expect(await Promise.all(calls)).toEqual(['hello', 'hello']);
  expect([issuer.asked('/register').length, issuer.asked('/token').length]).toEqual([1, 1]);
});

test('a login is completed even after the host has killed connect', async () => {
  using user = new User();
  const killed = user.start(['connect', url]);
  killed.call().catch(() => {});
  await killed.loginUrl();
  killed.process.kill('SIGKILL');
  await killed.exited;
  expect(await killed.approve()).toMatch(/logged in/);
  await using host = user.start(['connect', url]);
  expect(await host.call()).toBe('hello');
  expect(issuer.asked('/authorize')).toHaveLength(1);
});

test('a missing scope is stepped up to, on the same port, or on another with a new registration', async () => {
  using user = new User();
  await user.logIn(url);
  await using never = user.start(['connect', '--login', 'never', url]);
  expect(await never.call('pid')).toMatch(/wants the scope "use admin"/);
  expect(await never.call()).toBe('hello');
  await using host = user.start(['connect', url]);
  const [pid] = await Promise.all([host.call('pid'), host.approve()]);
  expect(await never.call('pid')).toBe(pid);
  await user.logIn(url);
  const [, stepUp, again] = issuer.asked('/authorize');
  expect(stepUp?.scope).toBe('use admin');
  expect(again).toMatchObject({ scope: 'use admin', client_id: stepUp?.client_id, redirect_uri: stepUp?.redirect_uri });

  const squatter = createServer().listen(Number(new URL(again?.redirect_uri as string).port), '127.0.0.1');
  await once(squatter, 'listening');
  await user.logIn(url).finally(() => squatter.close());
  const moved = issuer.asked('/authorize')[3];
  expect(moved?.client_id).not.toBe(again?.client_id);
  expect(issuer.asked('/register').at(-1)?.redirect_uris).toEqual([moved?.redirect_uri]);
});

test('a passing fault keeps the tokens, a refused access token is refreshed, and a dead grant means a new login', async () => {
  using user = new User();
  await user.logIn(url);
  user.alter();
  const before = user.tokens;
  await using host = user.start(['connect', url]);
  for (const [down, message] of [
    ['reset', /OAuth request to .* failed/],
    [503, /HTTP 503/],
    [404, /no usable token/],
  ] as const) {
    issuer.down = down;
    await expect.poll(() => host.call(), { interval: 200 }).toMatch(message);
    expect(user.tokens).toEqual(before);
  }
  issuer.down = undefined;
  await expect.poll(() => host.call(), { interval: 200 }).toBe('hello');
  expect(host.stderr).not.toMatch(/To log in|eyJ/);

  user.alter({ access: 'withdrawn' });
  await using refused = user.start(['connect', url]);
  expect(await refused.call()).toBe('hello');
  expect(issuer.asked('/authorize')).toHaveLength(1);

  user.alter({ access: 'withdrawn', refresh: 'withdrawn' });
  await using dead = user.start(['connect', url]);
  expect((await Promise.all([dead.call(), dead.approve()]))[0]).toBe('hello');
});

test('tokens that die in the middle of a session are renewed as at the start', async () => {
  using user = new User();
  await user.logIn(url);
  const exp = Math.ceil(Date.now() / 1000) + 3;
  user.alter({ access: await issuer.sign({ aud: url, scope: 'use', exp }) });
  await using client = await TestClient.through('legacy', [url], { env: user.env });
  await expect.poll(() => Date.now()).toBeGreaterThan(exp * 1000);
  const texts = ['a', 'b', 'c'];
  expect(await Promise.all(texts.map((text) => client.call('echo', { text })))).toEqual(texts);
  expect([issuer.asked('refresh_token').length, issuer.asked('/authorize').length]).toEqual([1, 1]);
});

test('a token near its end is used while the next is fetched', async () => {
  using user = new User();
  await user.logIn(url);
  user.alter({ renewAt: 1 });
  await using host = user.start(['connect', url]);
  expect(await host.call()).toBe('hello');
  await expect.poll(() => user.tokens?.renewAt).toBeGreaterThan(Date.now());
  expect(issuer.asked('refresh_token')).toMatchObject([{ resource: url }]);
});

test('a damaged store gives a message and a new login', async () => {
  using user = new User();
  await user.logIn(url);
  writeFileSync(user.file as string, readFileSync(user.file as string).subarray(0, 100));
  await using host = user.start(['connect', url]);
  expect((await Promise.all([host.call(), host.approve()]))[0]).toBe('hello');
  expect(host.stderr.match(/cannot be used \(it is damaged\)/g)).toHaveLength(1);
});

test('serve starts no login of its own, and takes one up once it is made', async () => {
  using user = new User();
  await using front = await serve([url], user.env);
  const call = (): ReturnType<typeof callTool> => callTool(front.url, 'echo', { text: 'a' });
  expect(await call()).toMatchObject({ status: 502, error: { message: expect.stringContaining('mcp-ferry login') } });
  expect(issuer.seen).toEqual([]);
  await user.logIn(url);
  await expect.poll(async () => (await call()).status, { interval: 200 }).toBe(200);
});

test('the resource is overridden as it is spelled, or left out; a useless token opens no second tab', async () => {
  using user = new User();
  await user.logIn(url, '--oauth-resource', 'api://Ferry');
  expect([...issuer.asked('/authorize'), ...issuer.asked('/token')].map(({ resource }) => resource)).toEqual([
    'api://Ferry',
    'api://Ferry',
  ]);
  await using host = user.start(['connect', '--oauth-resource', 'none', url]);
  expect((await Promise.all([host.call(), host.approve()]))[0]).toMatch(
    /refuses the token that its issuer has just given/,
  );
  expect(issuer.asked('/token').at(-1)).not.toHaveProperty('resource');
  expect(await host.call()).toMatch(/refuses the token/);
  expect(host.stderr.match(/To log in/g)).toHaveLength(1);
});

test('a device code, and client credentials, need no browser', async () => {
  using user = new User();
  const device = user.start(['login', '--login', 'device', url]);
  expect(await device.exited).toBe(0);
  expect(device.stderr).toContain(`${issuer.url}/activate on any device, with the code WDJB-MJHT`);
  expect(issuer.asked('urn:ietf:params:oauth:grant-type:device_code')).toHaveLength(2);
  const before = user.tokens;
  const flags = ['--login', 'client-credentials', '--oauth-client-id', 'robot'];
  await using robot = user.start(['connect', ...flags, url], { MCP_FERRY_OAUTH_CLIENT_SECRET: 's' });
  expect(await robot.call('pid')).toMatch(/^\d+$/);
  expect(issuer.asked('client_credentials').map(({ scope }) => scope)).toEqual(['use', 'use admin']);
  expect(user.tokens).toEqual(before);
});

test('a login that nobody completes ends, and frees the lock', async () => {
  using user = new User();
  const login = user.start(['login', '--login-timeout', '1s', url]);
  expect(await login.exited).toBe(1);
  expect(login.stderr).toContain('No login was completed within 1 s');
  await user.logIn(url);
});

test('headers from a file or a command are read again when they are refused', async () => {
  using user = new User();
  const file = join(user.path, 'headers');
  const token = (scope: string): Promise<string> => issuer.sign({ aud: url, scope });
  writeFileSync(file, `\ufeff# mine\r\nAUTHORIZATION: Bearer ${await token('use')}\r\n`);
  await using fromFile = user.start(['connect', '--headers-file', file, url]);
  await using fromCommand = user.start(['connect', '--headers-command', `cat '${file}'`, url]);
  const both = (name?: string): Promise<string[]> => Promise.all([fromFile.call(name), fromCommand.call(name)]);
  expect(await both()).toEqual(['hello', 'hello']);
  for (const text of await both('pid')) expect(text).toMatch(/HTTP 403/);
  writeFileSync(file, 't0ps3cret');
  for (const text of await both('pid')) expect(text).toMatch(/must give "Name: value" lines/);
  writeFileSync(file, JSON.stringify({ Authorization: `Bearer ${await token('use admin')}` }));
  for (const text of await both('pid')) expect(text).toMatch(/^\d+$/);
  expect(fromFile.stderr + fromCommand.stderr).not.toContain('t0ps3cret');
  expect(issuer.asked('/register')).toEqual([]);
});
