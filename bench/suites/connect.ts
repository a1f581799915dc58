/** `connect`, toward each kind of server. */
import { setTimeout as sleep } from 'node:timers/promises';
import { FERRY, listening } from '../../test/support/processes.js';
import { type Era, toolCall } from '../calls.js';
import { MCP_REMOTE, program } from '../contenders.js';
import { memory } from '../measure.js';
import type { Report, Suite } from '../report.js';
import { overStdio, StdioClient } from '../stdio-client.js';

const STARTS = 15;
/** mcp-remote's idle size depends on when it last collected garbage, so the mean of these many starts counts. */
const IDLE_STARTS = 7;

function median(values: number[]): number {
  return values.sort((a, b) => a - b)[values.length >> 1] as number;
}

async function row(
  report: Report,
  work: string,
  server: [Era, string],
  body: string,
  width: number,
  target = 2,
  leastBytes = 0,
): Promise<void> {
  if (!report.wants(`connect: ${work}`)) return;
  const [era, wire] = server;
  await using remote = await listening(program('echo', era, wire));
  const { url } = remote;
  const flags = wire === 'sse' ? ['--transport', 'sse-only'] : [];
  const contenders = {
    'mcp-ferry': overStdio([...FERRY, 'connect', url], 'legacy', body, width, leastBytes),
    'mcp-remote': overStdio([...MCP_REMOTE, url, ...flags], 'legacy', body, width, leastBytes),
    ...(era === 'legacy' &&
      wire === 'http' && {
        'bare relay': overStdio(program('relay', 'connect', url), 'legacy', body, width, leastBytes),
      }),
  };
  // Large results are close to their target.
  const figures = await report.compare(`connect: ${work}`, contenders, leastBytes > 0 ? 5 : 1);
  const ratio = figures && figures['mcp-ferry'].rate / figures['mcp-remote'].rate;
  if (ratio) report.atLeast(`connect: ${work}, over mcp-remote`, ratio, target);
}

/** Until the first `tools/list` is answered, in turns, so that both meet the same machine. */
async function startUp(report: Report): Promise<void> {
  await using remote = await listening(program('echo', 'legacy', 'http'));
  const all = [[...FERRY, 'connect'], MCP_REMOTE, program('relay', 'connect')].map((command) => ({
    command,
    times: [] as number[],
    idle: 0,
  }));
  for (let turn = 1; turn <= STARTS; turn++) {
    for (const one of all) {
      const start = performance.now();
      await using client = new StdioClient([...one.command, remote.url]);
      await client.open('legacy');
      one.times.push(performance.now() - start);
      if (turn <= STARTS - IDLE_STARTS) continue;
      await sleep(2000);
      one.idle += memory(client.process.pid, 'VmRSS') / IDLE_STARTS;
    }
  }
  const [ours, peer] = all.map(({ times, idle }, index) => {
    const name = ['mcp-ferry', 'mcp-remote', 'bare relay'][index];
    report.note(`connect: ready, ${name}`, median(times), ' ms');
    report.note(`connect: idle memory, ${name}`, idle, ' MB');
    return [median(times), idle];
  }) as [[number, number], [number, number]];
  report.atMost("connect: ready, of mcp-remote's time", (100 * ours[0]) / peer[0], 40, '%');
  report.atMost("connect: idle memory, of mcp-remote's", (100 * ours[1]) / peer[1], 55, '%');
}

export const suite: Suite = async (report) => {
  const small = toolCall('legacy', 'echo');
  const blob = (size: number): string => toolCall('legacy', 'blob', `{"tag":"#@ID@#","kind":"escaped","size":${size}}`);
  await row(report, 'small calls, legacy HTTP server', ['legacy', 'http'], small, 32, 5);
  await row(report, 'small calls, modern HTTP server', ['modern', 'http'], small, 32, 5);
  await row(report, 'small calls, HTTP+SSE server', ['legacy', 'sse'], small, 32);
  await row(report, '1 call at a time', ['legacy', 'http'], small, 1);
  await row(report, '1 MB results, escaped', ['legacy', 'http'], blob(1e6), 4, 2, 1e6);
  await row(report, '1 MB results, HTTP+SSE server', ['legacy', 'sse'], blob(1e6), 4, 2, 1e6);
  const child = program('echo', 'legacy');
  await report.compare('connect: small calls, stdio to stdio', {
    'mcp-ferry': overStdio([...FERRY, 'connect', '--', ...child], 'legacy', small),
    'no bridge': overStdio(child, 'legacy', small),
  });
  if (report.wants('connect: ready')) await startUp(report);
};
