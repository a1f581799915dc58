/** `serve` for legacy clients, and with asks. */
import { type Listening, serve } from '../../test/support/processes.js';
import { INITIALIZED, initialize, modernHeaders, openSession, POST, request, SMALL, toolCall } from '../calls.js';
import { mcpProxy, program, underLoad } from '../contenders.js';
import { HttpClient } from '../http-client.js';
import { drive, type Figures, type Load, measure } from '../measure.js';
import type { Report, Suite } from '../report.js';
import { StdioClient } from '../stdio-client.js';

type Start = () => Promise<Listening>;
type Client = (url: string, http: HttpClient) => Promise<(id: number) => Promise<unknown>>;

function driven(client: Client, width: number): (start: Start) => () => Promise<Figures> {
  return (start) => async () => {
    await using server = await start();
    using http = new HttpClient();
    const call = await client(server.url, http);
    return await measure(server.process.pid, (seconds) => drive(width, seconds, call));
  };
}

function inSession(body: string, more: Partial<Load> = {}): (start: Start) => () => Promise<Figures> {
  return (start) => underLoad(start, async (url) => ({ body, headers: await openSession(url), ...more }));
}

const sse: Client = async (url, http) => {
  const call = await http.openSse(new URL('/sse', url));
  const body = toolCall('legacy', 'echo');
  return (id) => call(body, id);
};

const churn: Client = async (url, http) => async (id) => {
  const [, opened] = await http.send(url, 'POST', POST, initialize());
  const headers = { ...POST, 'Mcp-Session-Id': `${opened.headers['mcp-session-id']}` };
  await http.send(url, 'POST', headers, INITIALIZED);
  await http.call(url, headers, toolCall('legacy', 'echo'), id);
  await http.send(url, 'DELETE', headers);
};

/** What a session with a child of its own costs at the least. */
async function childAlone(id: number): Promise<void> {
  await using child = new StdioClient(program('echo', 'legacy'));
  await child.open('legacy');
  await child.call(toolCall('legacy', 'echo'), id);
}

const asks: Client = async (url, http) => async (id) => {
  const meta = { 'io.modelcontextprotocol/clientCapabilities': { elicitation: { form: {} } } };
  const headers = modernHeaders('tools/call', 'ask');
  const [asked] = await http.send(
    url,
    'POST',
    headers,
    toolCall('modern', 'ask', SMALL, meta).replaceAll('@ID@', `${id}`),
  );
  const { result, error } = JSON.parse(asked.slice(asked.indexOf('{')));
  if (!result?.inputRequests) throw new Error(`No ask: ${error?.message ?? asked}`);
  const inputResponses = Object.fromEntries(
    Object.keys(result.inputRequests).map((key) => [key, { action: 'accept', content: {} }]),
  );
  const retry = JSON.stringify({ inputResponses, requestState: result.requestState }).slice(1, -1);
  await http.call(
    url,
    headers,
    request('modern', 'tools/call', `"name":"ask","arguments":${SMALL},${retry}`, meta),
    id,
  );
};

async function row(
  report: Report,
  work: string,
  era: string,
  time: (start: Start) => () => Promise<Figures>,
  target = 2,
  flags: string[] = [],
): Promise<void> {
  const child = program('echo', era);
  const figures = await report.compare(`serve: ${work}`, {
    'mcp-ferry': time(() => serve([...flags, '--', ...child])),
    'mcp-proxy': time(() => mcpProxy(child)),
  });
  const ratio = figures && figures['mcp-ferry'].rate / figures['mcp-proxy'].rate;
  if (ratio) report.atLeast(`serve: ${work}, over mcp-proxy`, ratio, target);
}

export const suite: Suite = async (report) => {
  const small = inSession(toolCall('legacy', 'echo'));
  const large = inSession(toolCall('legacy', 'blob', '{"tag":"#@ID@#","size":1000000}'), {
    connections: 4,
    leastBytes: 1e6,
  });
  const progress = toolCall('legacy', 'progress', '{"tag":"#@ID@#","count":100}', { progressToken: 'p@ID@' });
  await row(report, 'legacy client, legacy child', 'legacy', small, 5);
  await row(report, 'legacy client, modern child', 'modern', small, 5);
  await row(report, 'legacy client, 1 MB results', 'legacy', large);
  await row(
    report,
    'legacy client, 100 progress notifications a call',
    'legacy',
    inSession(progress, { expect: '"progress":100' }),
  );
  await row(report, 'HTTP+SSE client', 'legacy', driven(sse, 32));
  await row(report, 'a call with an ask, modern child', 'modern', driven(asks, 32));
  await row(report, 'a call with an ask, legacy child', 'legacy', driven(asks, 32));
  await row(report, 'a new session a call, a child each', 'legacy', driven(churn, 4));
  await report.compare('serve: the same children, started with no bridge', {
    'no bridge': () => measure(undefined, (seconds) => drive(4, seconds, childAlone)),
  });
  await row(report, 'a new session a call, --isolate principal', 'legacy', driven(churn, 4), 2, [
    '--isolate',
    'principal',
  ]);
};
