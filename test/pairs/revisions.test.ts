/** What a modern peer sends that a legacy revision has no form for. */
import { fromUrl } from 'mcp-ferry';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { form } from '../fixtures/sdk/catalog.js';
import { TestClient } from '../support/clients.js';
import { answer, type Fields, messages, type RpcMessage } from '../support/wire.js';
import { DONE, Mock, type Reply } from './mock.js';
import { type Bridged, bridge, round } from './support.js';

const words = (text: string): Fields => ({ type: 'text', text });
const AUDIO = { type: 'audio', mimeType: 'audio/wav', data: 'AAAA' };
const LINK = { type: 'resource_link', uri: 'file:///a', name: 'a' };
const sampling = (content: unknown, more?: Fields): Fields => ({
  method: 'sampling/createMessage',
  params: { messages: [{ role: 'user', content }], maxTokens: 1, ...more },
});

describe('a modern server and an older client', () => {
  let mock: Mock;
  let ferry: Bridged;

  beforeAll(async () => {
    // Every call is answered with its own arguments.
    mock = await new Mock(
      'modern',
      ({ method, params }, reply) => method === 'tools/call' && reply.json({ result: params?.arguments }),
    ).listen();
    ferry = await bridge(fromUrl(mock.url));
  });

  afterAll(async () => {
    await ferry.close();
    await mock[Symbol.asyncDispose]();
  });

  /** The first message that a client of `protocolVersion` gets when the server gives `result`. */
  async function firstMessage(protocolVersion: string, result: Fields): Promise<RpcMessage> {
    const headers: Record<string, string> = { 'content-type': 'application/json' };
    const send = (method: string, params: Fields): Promise<Response> =>
      fetch(ferry.url, { method: 'POST', headers, body: JSON.stringify({ jsonrpc: '2.0', id: 1, method, params }) });
    const capabilities = { sampling: {}, elicitation: {} };
    const opened = await send('initialize', {
      protocolVersion,
      capabilities,
      clientInfo: { name: 'old', version: '1' },
    });
    expect((await answer(opened)).result?.protocolVersion).toBe(protocolVersion);
    headers['mcp-session-id'] = opened.headers.get('mcp-session-id') as string;
    return (await messages(await send('tools/call', { name: 'any', arguments: result })).next()).value;
  }

  const asked = (version: string, ask: unknown): Promise<RpcMessage> =>
    firstMessage(version, { resultType: 'input_required', inputRequests: { ask } });

  test.each([
    ['2025-06-18', [AUDIO, LINK]],
    ['2025-03-26', [AUDIO, words(JSON.stringify(LINK))]],
    [
      '2024-11-05',
      [
        { type: 'resource', resource: { uri: 'urn:mcp-ferry:audio', mimeType: 'audio/wav', blob: 'AAAA' } },
        words(JSON.stringify(LINK)),
      ],
    ],
  ])('%s gets content of the kinds that it has', async (version, content) => {
    expect((await firstMessage(version, { content: [AUDIO, LINK], 'x-extra': 1 })).result).toEqual({
      content,
      'x-extra': 1,
    });
  });

  test('structured content is text before 2025-06-18', async () => {
    const { result } = await firstMessage('2025-03-26', { content: [], structuredContent: [1] });
    expect(result?.content).toEqual([words('[1]')]);
  });

  test('2025-06-18 gets one block a message, and titled choices as enumNames', async () => {
    const { params } = await asked('2025-06-18', sampling([words('a'), words('b')]));
    expect(params?.messages).toEqual(['a', 'b'].map((text) => ({ role: 'user', content: words(text) })));
    const choice = await asked(
      '2025-06-18',
      form('Pick', { size: { type: 'string', oneOf: [{ const: 's', title: 'Small' }] } }),
    );
    expect(choice.params?.requestedSchema).toEqual({
      type: 'object',
      properties: { size: { type: 'string', enum: ['s'], enumNames: ['Small'] } },
    });
  });

  test.each([
    ['2025-06-18', form('Pick', { sizes: { type: 'array' } }), /2025-06-18 has no multiple-choice/],
    ['2024-11-05', sampling(AUDIO), /2024-11-05 has no audio/],
    ['2025-11-25', sampling(words('a'), { tools: [] }), /not declared sampling.tools/],
    ['2025-11-25', { method: 'elicitation/create', params: { mode: 'url' } }, /not declared elicitation.url/],
    ['2025-11-25', { method: 'roots/list' }, /not declared roots/],
  ])('%s is not sent an ask that it cannot take', async (version, ask, reason) => {
    expect((await asked(version, ask)).error).toMatchObject({ code: -32603, message: expect.stringMatching(reason) });
  });

  test('SDK 1.x takes schemas and structured content that are not objects', async () => {
    const outputSchema = { type: 'array', items: { $ref: '#/$defs/n' }, $defs: { n: { type: 'number' } } };
    mock.tools = [{ name: 'list', inputSchema: { type: 'object', properties: { anything: true } }, outputSchema }];
    await using client = await TestClient.connect('legacy-http', ferry.url);
    expect((await client.sdk.listTools()).tools[0]?.inputSchema.properties).toEqual({ anything: {} });
    const result = await client.sdk.callTool({ name: 'list', arguments: { content: [], structuredContent: [1, 2] } });
    expect(result.structuredContent).toEqual({ result: [1, 2] });
  });
});

test.each([
  [[words('a'), words('b')], { result: { content: words('a\nb') } }],
  [[words('a'), AUDIO], { error: { message: expect.stringContaining('2025-06-18 has no answers of several') } }],
])('a 2025-06-18 server gets a sampled answer as one block, or an error', async (content, expected) => {
  let call: Reply | undefined;
  await using mock = await new Mock('legacy', (seen, reply) => {
    if (seen.method === 'initialize') seen.params = { protocolVersion: '2025-06-18' };
    if (seen.id === 'ask') return reply.status(202) && call?.event({ result: DONE }).end();
    if (seen.method !== 'tools/call') return false;
    call = reply;
    return reply.event({ id: 'ask', ...sampling(words('?')) });
  }).listen();
  await using ferry = await bridge(fromUrl(mock.url));
  const { asks, requestState } = await round(ferry.url, { name: 'any' });
  const inputResponses = { [Object.keys(asks)[0] as string]: { role: 'assistant', model: 'm', content } };
  await round(ferry.url, { name: 'any', requestState, inputResponses });
  expect(mock.seen.find(({ id }) => id === 'ask')).toMatchObject(expected);
});
