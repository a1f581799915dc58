import { once } from 'node:events';
import { createServer, get, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { metrics } from 'mcp-ferry';
import { expect, test } from 'vitest';
import { fixture, type Running, run, serve } from '../support/processes.js';
import { answer, callTool, type Fields, META, post } from '../support/wire.js';
import { as, legacySession, listen, rpc, shelf, statusOf, toolValue } from './support.js';

const SHELF = ['--deny-tool', 'delete_*', '--', ...fixture('shelf', 'modern')];

function auditLines({ stderr }: Running): Fields[] {
  const lines: Fields[] = stderr.split('\n').flatMap((line) => (line.endsWith('}') ? JSON.parse(line) : []));
  return lines.filter((line) => line.message === 'audit');
}

test('each request has one audit line, refusals too, with no arguments or secrets', async () => {
  await using ferry = await serve(['--audit', ...SHELF]);
  for (const name of ['read', 'fail', 'delete_all']) await callTool(ferry.url, name, { password: 'hunter2' });
  await statusOf(ferry.url, 'resources/read', { uri: 'db://ann:hunter2@main/users?key=hunter2' });
  await (await legacySession(ferry.url))(rpc('tools/call', { name: 'delete_\n{"forged":1}\x1b[2J' }));
  await expect.poll(() => auditLines(ferry).length).toBe(6);
  expect(auditLines(ferry)).toMatchObject([
    {
      principal: 'local',
      method: 'tools/call',
      tool: 'read',
      outcome: 'ok',
      ms: expect.any(Number),
      time: expect.any(String),
    },
    { tool: 'fail', outcome: 'tool-error' },
    { tool: 'delete_all', outcome: 'forbidden', code: -31403 },
    { method: 'resources/read', resource: 'db://main/users' },
    { method: 'initialize', outcome: 'ok' },
    { tool: 'delete_\n{"forged":1}\x1b[2J', outcome: 'forbidden' },
  ]);
  expect(ferry.stderr).not.toContain('hunter2');
});

test('a quieter log still has its audit lines', async () => {
  const call = `${JSON.stringify(rpc('tools/call', { name: 'read', _meta: META }))}\n`;
  const ferry = await run(['connect', '--audit', '--log-level', 'error', ...SHELF], {}, call);
  expect(auditLines(ferry)).toMatchObject([{ tool: 'read', outcome: 'ok' }]);
});

test('in a text log, a name can forge neither a line nor a field', async () => {
  await using ferry = await serve(['--audit', '--log-format', 'text', ...SHELF]);
  await (await legacySession(ferry.url))(rpc('tools/call', { name: 'delete_ outcome=ok\n\x1b[2J' }));
  const [line] = await ferry.printed(/^.*tools\/call.*\n/m);
  expect(line).toMatch(/^\d\d:\d\d:\d\d info +audit principal=local /);
  expect(line).toContain('tool="delete_ outcome=ok\\n\\u001b[2J" outcome=forbidden');
});

test('metrics need the token, count by outcome, and give invented names no label', async () => {
  await using ferry = await serve(['--metrics', ...SHELF], { MCP_FERRY_TOKEN: 'sesame' });
  const caller = { headers: { authorization: 'Bearer sesame' } };
  const url = new URL('/metrics', ferry.url);
  for (const name of ['read', 'read', 'delete_all', 'invented1', 'invented2'])
    await callTool(ferry.url, name, {}, caller);
  await statusOf(ferry.url, 'invented/method', {}, caller);
  using _stream = await listen(ferry.url, { toolsListChanged: true }, caller);
  expect((await fetch(url)).status).toBe(401);
  const text = await (await fetch(url, caller)).text();
  expect(text.split('\n')).toEqual(
    expect.arrayContaining([
      'mcp_ferry_requests_total{server="",method="tools/call",tool="read",outcome="ok"} 2',
      'mcp_ferry_requests_total{server="",method="tools/call",tool="other",outcome="forbidden"} 1',
      'mcp_ferry_requests_total{server="",method="tools/call",tool="other",outcome="tool-error"} 2',
      'mcp_ferry_requests_total{server="",method="other",tool="",outcome="ok"} 1',
      'mcp_ferry_request_duration_seconds_count{server="",method="tools/call"} 5',
      'mcp_ferry_request_duration_seconds_bucket{le="600",server="",method="tools/call"} 5',
      'mcp_ferry_calls_in_flight 0',
      'mcp_ferry_streams_open 1',
      'mcp_ferry_server_ready{server=""} 1',
    ]),
  );
  expect(text).toContain('process_cpu_seconds_total');
  expect(text).not.toContain('invented');
  expect(await (await fetch(url, caller)).text()).toContain('tool="read",outcome="ok"} 2\n');
  expect(auditLines(ferry)).toEqual([]);
});

test('metrics are kept from anonymous callers, and from those that lack the scope', async () => {
  await using ferry = await shelf(metrics({ scope: 'ops' }));
  const callers = [as('ann', { scopes: ['ops'] }), as('bob'), as('anyone', { anonymous: true, scopes: ['ops'] })];
  const responses = await Promise.all(
    callers.map((caller) => fetch(new URL('/metrics', ferry.url), caller as RequestInit)),
  );
  expect(responses.map(({ status }) => status)).toEqual([200, 403, 403]);
});

test('metrics on a port of their own are only there, and a port in use stops the start', async () => {
  await using ferry = await serve(['--metrics-port', '0', ...SHELF]);
  const [, url = '', port = ''] = await ferry.printed(/Metrics are at (http:\/\/127.0.0.1:(\d+)\/metrics)/);
  await callTool(ferry.url, 'read');
  expect(await (await fetch(url)).text()).toContain('tool="read",outcome="ok"} 1');
  expect((await fetch(new URL('/metrics', ferry.url))).status).toBe(404);
  const [rebound] = (await once(get(url, { headers: { host: 'rebound.example' } }), 'response')) as [IncomingMessage];
  expect(rebound.resume().statusCode).toBe(403);
  const second = await run(['serve', '--port', '0', '--metrics-port', port, ...SHELF]);
  expect([second.status, second.stderr]).toEqual([1, expect.stringContaining('--metrics-port')]);
});

interface Attributed {
  attributes: { key: string; value: { stringValue: string } }[];
}
interface Export {
  resourceSpans: { resource: Attributed; scopeSpans: { spans: (Attributed & Fields)[] }[] }[];
}

function flat({ attributes }: Attributed): Fields {
  return Object.fromEntries(attributes.map(({ key, value }) => [key, value.stringValue]));
}

test('spans continue the trace in _meta, and reach an OTLP receiver by shutdown', async () => {
  const spans: Fields[] = [];
  const receiver = createServer(async (request, response) => {
    for (const { resource, scopeSpans } of ((await json(request)) as Export).resourceSpans) {
      const sent = { path: request.url, key: request.headers['x-key'], ...flat(resource) };
      for (const span of scopeSpans.flatMap((scope) => scope.spans)) spans.push({ ...sent, ...span, ...flat(span) });
    }
    response.end('{}');
  }).listen(0, '127.0.0.1');
  await once(receiver, 'listening');
  using _closing = { [Symbol.dispose]: () => receiver.close().closeAllConnections() };
  await using ferry = await serve(SHELF, {
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${(receiver.address() as AddressInfo).port}`,
    OTEL_EXPORTER_OTLP_HEADERS: 'x-key=k',
    OTEL_SERVICE_NAME: 'gateway',
  });
  const [traceId, parentSpanId, ofTransport] = ['4b'.repeat(16), '0f'.repeat(8), '77'.repeat(16)];
  const forwarded = async (traceparent: string): Promise<Fields> => {
    const params = {
      name: 'meta',
      arguments: { password: 'hunter2' },
      _meta: { traceparent, tracestate: 'a=b', baggage: 'c=d' },
    };
    const headers = { traceparent: `00-${ofTransport}-${parentSpanId}-01` };
    return JSON.parse(
      (await answer(post(ferry.url, 'tools/call', params, { headers }))).result?.content?.[0]?.text as string,
    );
  };
  const meta = await forwarded(`00-${traceId}-${parentSpanId}-01`);
  expect((await forwarded(`00-${traceId}-${parentSpanId}-00`)).traceparent).toMatch(
    new RegExp(`^00-${traceId}-.*-00$`),
  );
  await toolValue(ferry.url, 'fail');
  await callTool(ferry.url, 'delete_all');
  await ferry[Symbol.asyncDispose]();
  expect(spans).toMatchObject([
    {
      ...{ path: '/v1/traces', key: 'k', 'service.name': 'gateway' },
      ...{ name: 'tools/call meta', kind: 2, traceId, parentSpanId, links: [{ traceId: ofTransport }] },
      'mcp.method.name': 'tools/call',
      'gen_ai.tool.name': 'meta',
      'gen_ai.operation.name': 'execute_tool',
      'jsonrpc.request.id': '1',
      'mcp.protocol.version': '2026-07-28',
      'network.transport': 'tcp',
    },
    { name: 'tools/call fail', 'error.type': 'tool_error', status: { code: 2 } },
    { name: 'tools/call delete_all', 'error.type': '-31403', 'rpc.response.status_code': '-31403' },
  ]);
  expect(meta).toMatchObject({
    traceparent: `00-${traceId}-${spans[0]?.spanId}-01`,
    tracestate: 'a=b',
    baggage: 'c=d',
  });
  expect(JSON.stringify(spans)).not.toContain('hunter2');
});
