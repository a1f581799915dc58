import { describe, expect, test } from 'vitest';
import { callBody, callHeaders, raw } from '../support/raw.js';
import { answer, callTool, type Fields, type PostOptions, post } from '../support/wire.js';
import { ERAS, shared, textOf } from './scripted.js';

const MISMATCH = { status: 400, id: 1, error: { code: -32020 } };
const base64 = (text: string): string => `=?base64?${Buffer.from(text).toString('base64')}?=`;
type Case = [name: string, args: Fields, headers: PostOptions['headers']];

describe.each(ERAS)('mirrored headers over a %s child', (era) => {
  const server = shared(era);

  test('a parameter header is checked before any client has listed tools, though its tool is on page two', async () => {
    const headers = { 'mcp-param-region': 'us' };
    expect(await callTool(server.url, 'mirrored', { region: 'eu' }, { headers })).toMatchObject(MISMATCH);
    expect(JSON.stringify((await answer(post(server.url, 'tools/list'))).result)).not.toContain('mirrored');
  });

  test.each([
    { 'mcp-protocol-version': undefined },
    { 'mcp-protocol-version': '2025-11-25' },
    { 'mcp-method': undefined },
    { 'mcp-method': 'Tools/Call' },
    { 'mcp-name': undefined },
    { 'mcp-name': 'pid' },
    { 'mcp-name': base64('pid') },
    { 'mcp-name': '=?BASE64?ZWNobw==?=' },
  ])('%o is a mismatch', async (headers) => {
    expect(await callTool(server.url, 'echo', { text: 'hi' }, { headers })).toMatchObject(MISMATCH);
  });

  test.each([
    ['prompts/get', { name: 'one' }],
    ['resources/read', { uri: 'file:///one' }],
  ])('Mcp-Name is checked for %s', async (method, params) => {
    expect(await answer(post(server.url, method, params, { headers: { 'mcp-name': 'two' } }))).toMatchObject(MISMATCH);
  });

  test.each<Case>([
    ['plain text', { region: 'eu' }, { 'Mcp-Param-REGION': 'eu' }],
    ['Base64', { region: ' 世界\n' }, { 'mcp-param-region': base64(' 世界\n'), 'mcp-name': base64('mirrored') }],
    ['text that looks encoded', { region: '=?base64?x?=' }, { 'mcp-param-region': base64('=?base64?x?=') }],
    ['an equal number', { count: 42 }, { 'mcp-param-count': '42.0' }],
    ['a nested boolean', { options: { dry: false } }, { 'mcp-param-dry': 'false' }],
    ['null with no header', { region: null }, {}],
    ['a header that no parameter has', {}, { 'mcp-param-other': 'anything' }],
  ])('%s is accepted', async (_name, args, headers) => {
    const { result } = await callTool(server.url, 'mirrored', args, { headers });
    expect(result?.content).toMatchObject([{ text: JSON.stringify(args) }]);
  });

  test.each<Case>([
    ['a missing header', { region: 'eu' }, {}],
    ['a header with no argument', {}, { 'mcp-param-region': 'eu' }],
    ['other letter case', { region: 'eu' }, { 'mcp-param-region': 'EU' }],
    ['a raw non-ASCII byte', { region: 'é' }, { 'mcp-param-region': 'é' }],
    ['Base64 with no padding', { region: 'eu' }, { 'mcp-param-region': '=?base64?ZXU?=' }],
    ['a number in hexadecimal', { count: 42 }, { 'mcp-param-count': '0x2a' }],
    ['a string that is only numerically equal', { region: '42' }, { 'mcp-param-region': '42.0' }],
    ['another boolean', { options: { dry: true } }, { 'mcp-param-dry': 'false' }],
  ])('%s is a mismatch', async (_name, args, headers) => {
    expect(await callTool(server.url, 'mirrored', args, { headers })).toMatchObject(MISMATCH);
  });

  test.each(['{"region":"us","regio\\u006e":"eu"}', '{"region":"eu","Region":"us"}'])('%s is refused', async (args) => {
    const headers = { ...callHeaders('mirrored'), 'mcp-param-region': 'eu' };
    const reply = await raw(server.url, headers, callBody('mirrored', args));
    expect(reply).toMatchObject({ status: 400, body: expect.stringContaining('Duplicate key') });
  });

  test('the check follows each change to the list at once', async () => {
    for (const name of ['First', 'Second']) {
      const properties = { zone: { type: 'string', 'x-mcp-header': name } };
      await textOf(server.url, 'define', { name: 'later', properties });
      expect(
        await callTool(
          server.url,
          'later',
          { zone: 'a' },
          { headers: { 'mcp-param-first': name === 'First' ? 'b' : 'a' } },
        ),
      ).toMatchObject(MISMATCH);
      const headers = { [`mcp-param-${name}`]: 'a' };
      expect((await callTool(server.url, 'later', { zone: 'a' }, { headers })).status).toBe(200);
    }
  });
});
