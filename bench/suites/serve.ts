/** `serve` in front of a child, for modern clients. */
import { type Listening, serve } from '../../test/support/processes.js';
import { type Era, modernCall, modernHeaders, request } from '../calls.js';
import { bareRelay, mcpProxy, program, underLoad } from '../contenders.js';
import type { Figures, Load } from '../measure.js';
import { type Kind, payload } from '../payloads.js';
import type { Report, Suite } from '../report.js';

type Three = Record<'mcp-ferry' | 'mcp-proxy' | 'bare relay', Figures>;

function result(kind: Kind, size: number, connections: number): Load {
  return { ...modernCall('blob', `{"tag":"#@ID@#","kind":"${kind}","size":${size}}`), connections, leastBytes: size };
}

function argument(kind: Kind, size: number, connections: number): Load {
  return { ...modernCall('echo', `{"tag":"#@ID@#","data":${payload(kind, size)}}`), connections };
}

async function row(
  report: Report,
  work: string,
  load: Load,
  target = 2,
  era: Era = 'legacy',
  tools = 4,
): Promise<Three | undefined> {
  const child = program('echo', era, 'stdio', `${tools}`);
  const ours = (): Promise<Listening> => serve(['--', ...child]);
  const streams = load.body.includes('progressToken');
  const figures = await report.compare(`serve: ${work}`, {
    'mcp-ferry': underLoad(ours, load),
    'mcp-proxy': underLoad(() => mcpProxy(child), load),
    ...(!streams && { 'bare relay': underLoad(() => bareRelay(child), load) }),
  } as Record<keyof Three, () => Promise<Figures>>);
  const ratio = figures && figures['mcp-ferry'].rate / figures['mcp-proxy'].rate;
  if (ratio) report.atLeast(`serve: ${work}, over mcp-proxy`, ratio, target);
  return figures;
}

export const suite: Suite = async (report) => {
  for (const era of ['modern', 'legacy'] as const) {
    const work = `small calls, ${era} child`;
    const figures = await row(report, work, modernCall(), 10, era);
    if (!figures) continue;
    const { 'mcp-ferry': ours, 'mcp-proxy': peer, 'bare relay': floor } = figures;
    report.atLeast(`serve: ${work}, of the bare relay`, (100 * ours.rate) / floor.rate, 55, '%');
    report.atMost(`serve: ${work}, peak memory of mcp-proxy's`, (100 * Number(ours.peak)) / Number(peer.peak), 33, '%');
  }
  await row(report, '1 connection', { ...modernCall(), connections: 1 });
  await row(report, '1,000 connections', { ...modernCall(), connections: 1000 });
  await row(report, 'a new connection a call', {
    ...modernCall(),
    headers: { ...modernCall().headers, Connection: 'close' },
  });
  await row(report, '20 kB results', result('text', 2e4, 32));
  await row(report, '1 MB results, text', result('text', 1e6, 4), 3.5);
  await row(report, '1 MB arguments, text', argument('text', 1e6, 4));
  for (const kind of ['dense', 'escaped', 'unicode', 'base64'] as const)
    await row(report, `1 MB results, ${kind}`, result(kind, 1e6, 4));
  for (const kind of ['dense', 'unicode'] as const)
    await row(report, `1 MB arguments, ${kind}`, argument(kind, 1e6, 4));
  await row(report, '8 MB results', result('base64', 8e6, 1));
  await row(report, '32 MB results', result('base64', 32e6, 1));
  const list = { body: request('modern', 'tools/list'), headers: modernHeaders('tools/list'), expect: '"tool_499"' };
  await row(report, 'a list of 500 tools', list, 2, 'legacy', 500);
  const progress = modernCall('progress', '{"tag":"#@ID@#","count":100}', { progressToken: 'p' });
  await row(report, '100 progress notifications a call', { ...progress, expect: '"progress":100' });
};
