/** An SDK server behind our own authentication. */
import { type Principal, serveHttp } from 'mcp-ferry';
import { fromSdk } from 'mcp-ferry/sdk';
import { expect, test } from 'vitest';
import { callTool, type PostOptions, post } from '../support/wire.js';
import { connect, recorder, textOf } from './clients.js';
import { buildServer } from './sdk-server.js';

const as = (token: string): PostOptions => ({ headers: { authorization: `Bearer ${token}` } });

test("a verifier's principal becomes the tool's authInfo, and its scopes are enforced in both eras", async () => {
  const verify = (token: string): Principal => ({
    id: 'ann',
    scopes: token.split('.'),
    token,
    claims: { client_id: 'app', team: 'blue' },
    expiresAt: 4e12,
  });
  const source = fromSdk(() => buildServer());
  const login = { issuer: 'http://127.0.0.1:1', publicUrl: 'https://mcp.example.com/mcp' };
  await using server = await serveHttp(source, { port: 0, verify, ...login, log: recorder() });
  expect(JSON.parse(textOf((await callTool(server.url, 'who', {}, as('read'))).result) as string).auth).toEqual({
    token: 'read',
    clientId: 'app',
    scopes: ['read'],
    expiresAt: 4e9,
    extra: { client_id: 'app', team: 'blue' },
  });
  const refused = await post(server.url, 'tools/call', { name: 'erase' }, as('read'));
  expect(refused.status).toBe(403);
  expect(refused.headers.get('www-authenticate')).toMatch(/insufficient_scope.*scope="write admin"/);
  expect(refused.headers.get('www-authenticate')).toContain('resource_metadata="https://mcp.example.com/.well-known/');
  await using legacy = await connect('legacy', server.url, 'read');
  await expect(legacy.callTool({ name: 'erase' })).rejects.toMatchObject({ requiredScope: 'write admin' });
  await using admin = await connect('modern', server.url, 'write.admin');
  expect(textOf(await admin.callTool({ name: 'erase' }))).toBe('erased');
  expect(textOf(await admin.callTool({ name: 'ask' }))).toMatch(/^first .*Ada/);
});

test('a token with no scopes passes no scope check, even if it is named as the local user is', async () => {
  const tokens = [{ name: 'local', token: 'a-long-enough-token' }];
  await using server = await serveHttp(
    fromSdk(() => buildServer()),
    { port: 0, tokens },
  );
  expect((await callTool(server.url, 'erase', {}, as('a-long-enough-token'))).status).toBe(403);
});
