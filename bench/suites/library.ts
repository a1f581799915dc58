/** The library's sources and outlets, beside the official SDK, mcp-lite and bare node:http. */
import { listening, Running } from '../../test/support/processes.js';
import { type Era, modernCall, POST, toolCall } from '../calls.js';
import { program, underLoad } from '../contenders.js';
import { drive, type Figures, type Load, measure } from '../measure.js';
import { type Kind, payload } from '../payloads.js';
import type { Contenders, Report, Suite } from '../report.js';
import { overStdio } from '../stdio-client.js';

type Contender = () => Promise<Figures>;

function overHttp(name: string, tools = 10, load: Load = modernCall()): Contender {
  return underLoad(() => listening(program('library', name, `${tools}`)), load);
}

function client(whose: string): Contender {
  return async () => {
    await using server = await listening(program('echo', 'modern', 'http'));
    await using running = new Running(program('library-client', whose, server.url));
    if ((await running.exited) !== 0) throw new Error(running.stderr);
    return JSON.parse(running.stdout);
  };
}

/** Judges the first contender against the fastest of the others, and gives its rate. */
async function row(
  report: Report,
  work: string,
  contenders: Contenders<string>,
  target: number,
): Promise<number | undefined> {
  const figures = await report.compare(`library: ${work}`, contenders, work.includes('stdio') ? 5 : 1);
  if (!figures) return undefined;
  const [ours = 0, ...peers] = Object.values(figures).map(({ rate }) => rate);
  report.atLeast(`library: ${work}, over the SDK`, ours / Math.max(...peers), target);
  return ours;
}

async function sdkServers(report: Report): Promise<void> {
  const rates = [];
  for (const tools of [10, 200]) {
    const contenders = {
      'fromSdk + serveHttp': overHttp('fromSdk', tools),
      'createMcpHandler + toNodeHandler': overHttp('sdk-node', tools),
      'createMcpHandler on Hono': overHttp('sdk-fetch', tools),
    };
    rates.push(await row(report, `an SDK server of ${tools} tools`, contenders, 3.5));
  }
  const [few, many] = rates;
  // Two runs of one program differ by about this much.
  if (few && many) report.atLeast('library: 200 tools, of the rate with 10', (100 * many) / few, 90, '%');
  await row(report, 'nodeHandler', { nodeHandler: overHttp('nodeHandler'), toNodeHandler: overHttp('sdk-node') }, 3.5);
  const onHono = { fetchHandler: overHttp('fetchHandler'), createMcpHandler: overHttp('sdk-fetch') };
  await row(report, 'fetchHandler on Hono', onHono, 1);
}

async function plainHandler(report: Report): Promise<void> {
  const work = 'library: a plain handler';
  const legacy = { body: toolCall('legacy', 'echo'), headers: { ...POST, 'MCP-Protocol-Version': '2025-06-18' } };
  const figures = await report.compare(
    work,
    {
      fromHandler: overHttp('fromHandler'),
      'mcp-lite': overHttp('mcp-lite', 1, legacy),
      'bare node:http': overHttp('bare'),
    },
    3,
  );
  if (!figures) return;
  const { rate } = figures.fromHandler;
  report.atLeast(`${work}, over mcp-lite`, rate / figures['mcp-lite'].rate, 2);
  report.atLeast(`${work}, of bare node:http`, (100 * rate) / figures['bare node:http'].rate, 65, '%');
}

async function stdio(report: Report): Promise<void> {
  const both = (call: string, width: number): Contenders<string> => ({
    serveStdio: overStdio(program('library', 'serveStdio'), 'modern', call, width),
    "the SDK's serveStdio": overStdio(program('library', 'sdk-stdio'), 'modern', call, width),
  });
  await row(report, 'stdio, small calls', both(toolCall('modern', 'echo'), 32), 1);
  await row(report, 'stdio, small calls one at a time', both(toolCall('modern', 'echo'), 1), 1);
  await largeOverStdio(report, 'base64');
  await largeOverStdio(report, 'text');
  await largeOverStdio(report, 'escaped', (json) => () => JSON.stringify(JSON.parse(json)));
  await largeOverStdio(report, 'unicode', (json) => {
    const bytes = Buffer.from(json);
    return () => Buffer.from(bytes.toString());
  });
}

/**
 * A tool takes and gives JavaScript strings. `converting` gives the work of making one from this kind of payload, and
 * back, if that is any. Timed with no pipe, no check and no SDK, it shows how much a transport has left to gain.
 */
async function largeOverStdio(report: Report, kind: Kind, converting?: (json: string) => () => unknown): Promise<void> {
  const work = `library: stdio, 8 MB each way, ${kind}`;
  if (!report.wants(work)) return;
  const data = payload(kind, 8e6);
  const args = `{"tag":"#@ID@#","data":${data}}`;
  const convert = converting?.(data);
  const large = (name: string, era: Era = 'modern'): Contender =>
    overStdio(program('library', name), era, toolCall(era, 'echo', args), 1, 8e6);
  const floor = convert ? 'conversion alone' : 'bare pipe';
  const contenders: Contenders<string> = {
    serveStdio: large('serveStdio'),
    'SDK 2.x': large('sdk-stdio'),
    'SDK 1.x': large('sdk1-stdio', 'legacy'),
    [floor]: convert
      ? () => measure(undefined, (seconds) => drive(1, seconds, async () => convert()))
      : large('bare-stdio'),
  };
  const figures = await report.compare(work, contenders, 3);
  const overSdk = (name: string): number => Number(figures?.[name]?.rate) / Number(figures?.['SDK 2.x']?.rate);
  report.atLeast(`${work}, over SDK 2.x`, overSdk('serveStdio'), 2);
  if (convert) report.note(`${work}, ${floor} over SDK 2.x`, overSdk(floor), 'x');
}

export const suite: Suite = async (report) => {
  await sdkServers(report);
  await plainHandler(report);
  await row(report, 'the official Client', { clientTransport: client('ours'), 'its HTTP transport': client('sdk') }, 2);
  await stdio(report);
};
