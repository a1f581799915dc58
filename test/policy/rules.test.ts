import { type PolicyRule, policy } from 'mcp-ferry';
import { expect, test } from 'vitest';
import { answer, callTool, post } from '../support/wire.js';
import { as, headersOnly, legacySession, listed, rpc, shelf, statusOf, toolValue } from './support.js';

test('principals, scopes and claims each see and call their own tools', async () => {
  const rules: PolicyRule[] = [
    { effect: 'deny', principal: 'mallory' },
    { effect: 'allow', claim: { 'realm.roles': 'admin', verified: true } },
    { effect: 'allow', scope: 'files:*', tool: 'read', resource: 'file:///public/*' },
  ];
  await using ferry = await shelf(policy({ rules, default: 'deny' }));
  const claims = { realm: { roles: ['staff', 'admin'] }, verified: true };
  const [admin, reader] = [as('root', { claims }), as('ann', { scopes: ['files:read'] })];
  await callTool(ferry.url, 'hint', { ttlMs: 1000, cacheScope: 'public' }, admin);
  expect(await listed(ferry.url, 'tools/list', 'name', admin)).toContain('delete_all');
  expect(await listed(ferry.url, 'tools/list', 'name', reader)).toEqual(['read']);
  expect(await listed(ferry.url, 'prompts/list', 'name', reader)).toEqual([]);
  expect(await listed(ferry.url, 'resources/templates/list', 'uriTemplate', reader)).toEqual(['file:///{+path}']);
  expect((await answer(post(ferry.url, 'tools/list', {}, admin))).result?.cacheScope).toBe('private');
  expect((await callTool(ferry.url, 'read', {}, reader)).status).toBe(200);
  expect((await callTool(ferry.url, 'READ', {}, reader)).status).toBe(403);
  expect((await callTool(ferry.url, 'delete_all', {}, reader)).status).toBe(403);
  expect(await statusOf(ferry.url, 'vendor/extra', {}, reader)).toBe(403);
  expect(await statusOf(ferry.url, 'server/discover', {}, reader)).toBe(200);
  for (const stranger of [as('mallory', { claims }), as('bob', { claims: { ...claims, verified: false } })]) {
    expect(await statusOf(ferry.url, 'server/discover', {}, stranger)).toBe(403);
  }
});

test('a rule on a mirrored parameter is held to the body, for clients that send no header too', async () => {
  await using ferry = await shelf(policy({ rules: [{ effect: 'deny', tool: 'query', param: { Region: 'us-*' } }] }));
  const query = async (region: string, header: string): Promise<number> =>
    (await callTool(ferry.url, 'query', { region }, { headers: { 'mcp-param-region': header } })).status;
  const claimed = { 'mcp-name': 'query', 'mcp-param-region': 'us-east' };
  expect((await headersOnly(ferry.url, 'tools/call', claimed)).statusCode).toBe(403);
  expect(await query('us-east', 'eu-west')).toBe(403);
  const send = await legacySession(ferry.url);
  const legacy = async (args: unknown): Promise<number> =>
    (await send(rpc('tools/call', { name: 'query', arguments: args }), { 'mcp-param-region': 'eu-west' })).status;
  for (const region of ['us-east', 'US-East', ['us-east']]) expect(await legacy({ region })).toBe(403);
  const twice = { name: 'query', arguments: { region: 'eu-west', Region: 'us-east' } };
  expect((await answer(send(rpc('tools/call', twice)))).error?.message).toContain('Duplicate key');
  expect(await toolValue(ferry.url, 'seen')).not.toContain('tools/call query');
  expect([await query('eu-west', 'eu-west'), await legacy({ region: 'eu-west' })]).toEqual([200, 200]);
  expect(await listed(ferry.url, 'tools/list')).toContain('query');
});

test('a tool that is allowed for some values is listed, and refused with no value', async () => {
  const rules: PolicyRule[] = [{ effect: 'allow', tool: 'query', param: { region: ['eu', 'uk'] } }];
  await using ferry = await shelf(policy({ rules, default: 'deny' }));
  const headers = { 'mcp-param-region': 'uk' };
  expect(await listed(ferry.url, 'tools/list')).toEqual(['query']);
  expect((await callTool(ferry.url, 'query', { region: 'uk' }, { headers })).status).toBe(200);
  expect((await callTool(ferry.url, 'query', {}, { headers })).status).toBe(403);
});

test('a misspelt rule is an error, not a wider rule', () => {
  expect(() => policy({ rules: [{ effect: 'allow', tools: 'read' } as PolicyRule] })).toThrow('no "tools"');
  expect(() => policy({ rules: [{ tool: 'read' } as PolicyRule] })).toThrow('"effect"');
});
