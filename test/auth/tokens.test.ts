import { SignJWT, UnsecuredJWT } from 'jose';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { TestClient } from '../support/clients.js';
import { fixture, type Listening, run, serve } from '../support/processes.js';
import { answer, callTool, messages, post } from '../support/wire.js';
import { Issuer } from './issuer.js';
import { bearer, protectedBy } from './support.js';

const status = async (url: string, token: string): Promise<number> =>
  (await callTool(url, 'pid', {}, bearer(token))).status;

describe('an issuer, with scopes', () => {
  let issuer: Issuer;
  let ferry: Listening;
  const token = (claims = {}): Promise<string> => issuer.sign({ aud: ferry.url, scope: 'use', ...claims });
  const metadataUrl = (path = '/mcp'): string =>
    `${new URL(ferry.url).origin}/.well-known/oauth-protected-resource${path}`;

  beforeAll(async () => {
    issuer = await Issuer.start();
    ferry = await protectedBy(issuer.url, [
      ...['--require-scope', 'use', '--tool-scope', 'ec*=write', '--method-scope', 'prompts/*=prompts'],
      ...['--scope-implies', 'admin=editor,use', '--scope-implies', 'editor=write', '--audience', 'api://ferry'],
      ...['--isolate', 'shared', '--log-level', 'debug'],
    ]);
  });
  afterAll(async () => {
    await ferry[Symbol.asyncDispose]();
    await issuer[Symbol.asyncDispose]();
  });

  test.each([
    ['POST', '/mcp', '/mcp'],
    ['GET', '/mcp', '/mcp'],
    ['DELETE', '/mcp', '/mcp'],
    ['GET', '/sse', '/sse'],
    ['POST', '/messages?sessionId=a.b', '/sse'],
  ])('%s %s with no token is sent to the metadata of %s', async (method, path, resource) => {
    const response = await fetch(new URL(path, ferry.url), { method });
    expect(response.status).toBe(401);
    expect(response.headers.get('www-authenticate')).toBe(
      `Bearer resource_metadata="${metadataUrl(resource)}", scope="use"`,
    );
    expect(await (await fetch(metadataUrl(resource))).json()).toEqual({
      resource: new URL(resource, ferry.url).href,
      authorization_servers: [issuer.url],
      bearer_methods_supported: ['header'],
      scopes_supported: ['use'],
    });
  });

  test('each spelling of the audience is accepted, and a token for /sse is good there alone', async () => {
    for (const aud of [ferry.url, `${ferry.url}/`, ferry.url.replace('http', 'HTTP'), ['other', 'api://ferry']]) {
      expect(await status(ferry.url, await token({ aud }))).toBe(200);
    }
    const narrow = await token({ aud: ferry.url.replace(/mcp$/, 'sse') });
    await using client = await TestClient.connect('legacy-sse', ferry.url, bearer(narrow) as never);
    expect(await client.tools()).toContain('pid');
    expect(await status(ferry.url, narrow)).toBe(401);
  });

  test('a token that is wrong in any one way gets 401, and is not logged', async () => {
    const now = Math.floor(Date.now() / 1000);
    const good = await token();
    expect(await status(ferry.url, good)).toBe(200);
    const claims = { iss: issuer.url, aud: ferry.url, sub: 'alice', scope: 'use', exp: now + 600 };
    const [head, , signature] = good.split('.');
    const wrong = {
      audience: await token({ aud: `${ferry.url}2` }),
      'no audience': await token({ aud: undefined }),
      issuer: await token({ iss: `${issuer.url}/other` }),
      expired: await token({ exp: now - 1 }),
      'no expiry': await token({ exp: undefined }),
      early: await token({ nbf: now + 600 }),
      'no subject': await token({ sub: undefined }),
      'bound to a key': await token({ cnf: { jkt: 'x' } }),
      unsigned: new UnsecuredJWT(claims).encode(),
      'shared key': await new SignJWT(claims).setProtectedHeader({ alg: 'HS256' }).sign(new Uint8Array(32)),
      "a cached token's signature": `${head}.${Buffer.from(JSON.stringify(claims)).toString('base64url')}.${signature}`,
      text: 'not a "token"',
    };
    for (const [name, value] of Object.entries(wrong)) {
      const response = await post(ferry.url, 'tools/list', {}, bearer(value));
      expect([name, response.status]).toEqual([name, 401]);
      expect(response.headers.get('www-authenticate')).toContain('error="invalid_token"');
    }
    expect((await post(`${ferry.url}?access_token=${good}`, 'tools/list')).status).toBe(401);
    expect(ferry.stderr).not.toContain('eyJ');
  });

  test('a 403 names every scope that the request needs, and a broad scope covers narrow ones', async () => {
    const refusal = await post(ferry.url, 'tools/call', { name: 'ECHO' }, bearer(await token()));
    expect(refusal.status).toBe(403);
    expect(refusal.headers.get('www-authenticate')).toBe(
      `Bearer error="insufficient_scope", resource_metadata="${metadataUrl()}", scope="use write"`,
    );
    expect((await post(ferry.url, 'prompts/list', {}, bearer(await token()))).status).toBe(403);
    expect(await status(ferry.url, await token({ scope: 'other' }))).toBe(403);
    for (const claims of [{ scope: 'admin' }, { scope: undefined, scp: ['use', 'write'] }]) {
      expect((await callTool(ferry.url, 'echo', { text: 'a' }, bearer(await token(claims)))).status).toBe(200);
    }
  });

  test.each(['legacy-http', 'legacy-sse'] as const)(
    '%s gives HTTP 403 too, and the session goes on',
    async (binding) => {
      await using client = await TestClient.connect(binding, ferry.url, bearer(await token()) as never);
      const error = await client.call('echo', { text: 'a' }).catch((thrown) => thrown);
      expect(`${error.code} ${error.message}`).toMatch(/\b403\b.*use write/);
      expect(await client.call('pid')).toMatch(/^\d+$/);
    },
  );

  test('a call with no id needs its scope as well', async () => {
    const send = async (method: string): Promise<unknown> => {
      const headers = { authorization: `Bearer ${await token()}`, 'content-type': 'application/json' };
      const body = JSON.stringify({ jsonrpc: '2.0', method, params: { name: 'echo' } });
      return fetch(ferry.url, { method: 'POST', headers, body });
    };
    await send('tools/call');
    await send('notifications/marker');
    const { result } = await callTool(ferry.url, 'state', {}, bearer(await token()));
    expect(JSON.parse(result?.content?.[0]?.text as string).notified).toEqual(['notifications/marker']);
  });

  test('each kind of long stream ends when its token expires', async () => {
    const json = { 'content-type': 'application/json', accept: 'application/json, text/event-stream' };
    const params = { protocolVersion: '2025-11-25', capabilities: {}, clientInfo: { name: 'a', version: '1' } };
    const opened = await fetch(ferry.url, {
      method: 'POST',
      headers: { ...json, authorization: `Bearer ${await token()}` },
      body: JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'initialize', params }),
    });
    await opened.text();
    const exp = Math.ceil(Date.now() / 1000) + 4;
    const brief = await token({ exp });
    const headers = { ...json, authorization: `Bearer ${brief}` };
    const [listen, ...streams] = await Promise.all([
      post(ferry.url, 'subscriptions/listen', { notifications: { toolsListChanged: true } }, bearer(brief)),
      fetch(ferry.url, { headers: { ...headers, 'mcp-session-id': opened.headers.get('mcp-session-id') as string } }),
      fetch(ferry.url.replace(/mcp$/, 'sse'), { headers }),
    ]);
    expect([listen, ...streams].map((response) => response.status)).toEqual([200, 200, 200]);
    const ends = await Promise.all(streams.map((response) => response.text().then(() => Date.now())));
    expect(Math.min(...ends)).toBeGreaterThanOrEqual(exp * 1000);
    const heard = [];
    for await (const message of messages(listen)) heard.push(message.method ?? message.error?.message);
    expect(heard).toEqual(['notifications/subscriptions/acknowledged', 'The token has expired']);
    expect(await status(ferry.url, brief)).toBe(401);
  });

  test('with the issuer down, a cached key serves and an unknown one gets 503; a new key works once it is back', async () => {
    const early = await token();
    issuer.down = 503;
    await issuer.rotate();
    const rotated = await token();
    expect(await status(ferry.url, early)).toBe(200);
    const visits = issuer.seen.length;
    const refusals = await Promise.all(
      Array.from({ length: 20 }, () => post(ferry.url, 'tools/list', {}, bearer(rotated))),
    );
    expect(new Set(refusals.map((one) => `${one.status} ${one.headers.get('retry-after')}`))).toEqual(
      new Set(['503 5']),
    );
    expect(issuer.seen.length - visits).toBeLessThan(20);
    issuer.down = undefined;
    expect(await status(ferry.url, rotated)).toBe(200);
  });
});

test('opaque tokens are introspected once, and checked like the others', async () => {
  await using issuer = await Issuer.start();
  issuer.down = 'reset';
  const flags = ['--introspect-as', 'ferry', '--jwt-algorithm', 'ES256'];
  await using ferry = await protectedBy(issuer.url, flags, { MCP_FERRY_INTROSPECTION_SECRET: 'a+b:c' });
  const good = { active: true, sub: 'alice', aud: ferry.url };
  const answers = {
    good,
    elsewhere: { ...good, aud: 'other' },
    refresh: { ...good, token_type: 'refresh_token' },
    foreign: { ...good, iss: 'https://other.test' },
    expired: { ...good, exp: 1 },
  };
  for (const [name, fields] of Object.entries(answers)) issuer.opaque.set(name, fields);
  expect(await status(ferry.url, 'good')).toBe(503);
  await ferry.printed(/The issuer \S+ cannot be used/);
  issuer.down = undefined;
  expect([await status(ferry.url, 'good'), await status(ferry.url, 'good')]).toEqual([200, 200]);
  expect(issuer.asked('/introspect')).toHaveLength(1);
  expect(issuer.seen.at(-1)?.headers.authorization).toBe(`Basic ${btoa('ferry:a%2Bb%3Ac')}`);
  const otherAlgorithm = await issuer.sign({ aud: ferry.url });
  for (const name of ['elsewhere', 'refresh', 'foreign', 'expired', 'unknown', otherAlgorithm]) {
    expect([name, await status(ferry.url, name)]).toEqual([name, 401]);
  }
  issuer.down = 401;
  expect(await status(ferry.url, 'another')).toBe(503);
});

test('behind a prefix, the metadata names the public URL of each endpoint', async () => {
  await using issuer = await Issuer.start();
  const named = ['--issuer', issuer.url, '--public-url', 'https://mcp.test/team/mcp'];
  await using ferry = await serve([...named, '--', ...fixture('scripted', 'modern')]);
  const resourceAt = async (path: string): Promise<unknown> =>
    (
      (await (await fetch(new URL(`/.well-known/oauth-protected-resource${path}`, ferry.url))).json()) as {
        resource: string;
      }
    ).resource;
  expect(await resourceAt('')).toBe('https://mcp.test/team/mcp');
  expect(await resourceAt('/team/mcp')).toBe('https://mcp.test/team/mcp');
  expect(await resourceAt('/team/db/mcp')).toBe('https://mcp.test/team/db/mcp');
  const narrow = await issuer.sign({ aud: 'https://mcp.test/team/db/mcp' });
  expect((await answer(post(ferry.url, 'tools/list', {}, bearer(narrow)))).error?.message).toMatch(/another audience/);
});

test.each([
  ['--issuer https://issuer.test', /needs --public-url/],
  ['--issuer http://issuer.test --public-url https://mcp.test/mcp', /takes an https/],
  ['--issuer https://issuer.test --public-url https://mcp.test/mcp --jwt-algorithm HS256', /must be one of/],
  ['--tool-scope echo=write', /Scopes need/],
  ['--env-from-claim KEY=email', /needs --issuer/],
  ['--env-from-header MCP_FERRY_TOKEN=X-Key', /cannot be the name/],
  ['--tls-cert package.json', /take a certificate/],
])('serve %s is wrong usage', async (flags, message) => {
  const { status, stderr } = await run(['serve', '--port', '0', ...flags.split(' '), '--', 'true']);
  expect(stderr).toMatch(message);
  expect(status).toBe(2);
});
