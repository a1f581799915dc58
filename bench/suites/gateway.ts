/** `serve --config` with 20 servers. */
import { writeFileSync } from 'node:fs';
import { connect, type Socket } from 'node:net';
import { join } from 'node:path';
import { fixture, folder, type Listening, serve } from '../../test/support/processes.js';
import { answer, callTool, post } from '../../test/support/wire.js';
import { modernCall, modernHeaders, request } from '../calls.js';
import { program, underLoad } from '../contenders.js';
import { memory } from '../measure.js';
import type { Report, Suite } from '../report.js';

const SERVERS = 20;

/** None denies the calls that are timed, so each of those is held against them all. */
const RULES = Array.from({ length: 100 }, (_, index) => ({
  effect: 'deny',
  ...[
    { server: `s${index % SERVERS}`, tool: `drop_${index}*` },
    { tool: `*_admin${index}` },
    { principal: `user${index}` },
    { server: 's*', resource: `file:///secret/${index}/*` },
  ][index % 4],
}));

async function gateway([command, ...args]: readonly string[], settings: object = {}): Promise<Listening> {
  using files = folder();
  const file = join(files.path, 'mcp.json');
  const servers = Array.from({ length: SERVERS }, (_, index) => [`s${index}`, { command, args }]);
  writeFileSync(
    file,
    JSON.stringify({ mcpServers: Object.fromEntries(servers), ferry: { patience: '60s', ...settings } }),
  );
  return await serve(['--no-watch', '--config', file]);
}

async function calls(report: Report): Promise<void> {
  const child = program('echo', 'modern');
  const settings = { policy: { rules: RULES }, limits: { rates: [{ rate: '1000000/s' }] }, metrics: true };
  const work = 'gateway: small calls, with 20 servers, 100 rules, a rate limit and metrics';
  const figures = await report.compare(
    work,
    {
      gateway: underLoad(() => gateway(child, settings), modernCall('s7__echo')),
      'gateway, no settings': underLoad(() => gateway(child), modernCall('s7__echo')),
      'plain serve': underLoad(() => serve(['--', ...child]), modernCall()),
    },
    3,
  );
  if (figures)
    report.atLeast(`${work}, of plain serve`, (100 * figures.gateway.rate) / figures['plain serve'].rate, 75, '%');
}

/** The median milliseconds for one merged list. */
async function listTime(tools: number): Promise<number> {
  await using server = await gateway(program('echo', 'modern', 'stdio', `${tools / SERVERS}`));
  const listed = (await answer(post(server.url, 'tools/list'))).result?.tools as unknown[];
  if (listed.length !== tools) throw new Error(`${listed.length} of ${tools} tools were listed`);
  const times: number[] = [];
  for (let round = 0; round < 41; round++) {
    const start = performance.now();
    await (await post(server.url, 'tools/list')).arrayBuffer();
    times.push(performance.now() - start);
  }
  return times.sort((a, b) => a - b)[20] as number;
}

async function lists(report: Report): Promise<void> {
  const work = 'gateway: a merged list';
  if (!report.wants(work)) return;
  const [some, many] = [await listTime(2000), await listTime(8000)];
  report.note(`${work} of 2,000 tools`, some, ' ms');
  report.note(`${work} of 8,000 tools`, many, ' ms');
  report.atMost(`${work}, time a tool at 8,000 over that at 2,000`, many / 4 / some, 1.5);
}

function heard(socket: Socket, text: string): Promise<void> {
  return new Promise((resolve, reject) => {
    let seen = '';
    const closed = (): void => reject(new Error(`A stream ended before ${text}: ${seen.slice(0, 300)}`));
    const read = (chunk: Buffer): void => {
      seen += chunk;
      if (!seen.includes(text)) return;
      socket.off('data', read).off('close', closed);
      resolve();
    };
    socket.on('data', read).on('close', closed);
  });
}

/** Opens streams at `/mcp`, and times one server's change until every stream has it. Each names a client of its own. */
async function fanOut(streams: number): Promise<{ time: number; kilobytes: number }> {
  await using server = await gateway(fixture('scripted', 'modern'));
  const { host, port } = new URL(server.url);
  const headers = Object.entries(modernHeaders('subscriptions/listen')).map(([name, value]) => `${name}: ${value}\r\n`);
  const sockets: Socket[] = [];
  const open = (): Promise<void> => {
    const client = { 'io.modelcontextprotocol/clientInfo': { name: `client-${sockets.length}`, version: '1' } };
    const body = request('modern', 'subscriptions/listen', '"notifications":{"toolsListChanged":true}', client).replace(
      '@ID@',
      `${sockets.length}`,
    );
    const socket = connect(Number(port), '127.0.0.1').on('error', () => {});
    sockets.push(socket);
    socket.write(
      `POST /mcp HTTP/1.1\r\nHost: ${host}\r\n${headers.join('')}Content-Length: ${body.length}\r\n\r\n${body}`,
    );
    return heard(socket, 'subscriptions/acknowledged');
  };
  try {
    await open();
    const before = memory(server.process.pid, 'VmRSS');
    while (sockets.length < streams)
      await Promise.all(Array.from({ length: Math.min(100, streams - sockets.length) }, open));
    const kilobytes = ((memory(server.process.pid, 'VmRSS') - before) * 1000) / streams;
    const times: number[] = [];
    for (let round = 0; round < 5; round++) {
      const all = Promise.all(sockets.map((socket) => heard(socket, 'tools/list_changed')));
      const start = performance.now();
      await Promise.all([callTool(server.url, 's7__change', { what: 'tools' }), all]);
      times.push(performance.now() - start);
    }
    return { time: times.sort((a, b) => a - b)[2] as number, kilobytes };
  } finally {
    for (const socket of sockets) socket.destroy();
  }
}

async function listens(report: Report): Promise<void> {
  const work = 'gateway: one change';
  if (!report.wants(work)) return;
  const [some, many] = [await fanOut(2500), await fanOut(10_000)];
  report.note(`${work} to 2,500 listen streams`, some.time, ' ms');
  report.note(`${work} to 10,000 listen streams`, many.time, ' ms');
  report.atMost(`${work}, time a stream at 10,000 over that at 2,500`, many.time / 4 / some.time, 1.5);
  report.atMost('gateway: memory a listen stream, at 10,000', many.kilobytes, 30, ' kB');
}

export const suite: Suite = async (report) => {
  await calls(report);
  await lists(report);
  await listens(report);
};
