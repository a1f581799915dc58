import { type ProbeOptions, type ProbeTarget, probe } from '../../api/probe.js';
import { painter, renderReport } from '../../probe/render.js';
import { byLevel } from '../../protocol/log.js';
import { isUrl, type Plan, sourceOf } from '../plan.js';
import { stopSignal } from '../signals.js';
import { hasColour, print, printableLines, StatusLine } from './terminal.js';

export interface ProbeFlags extends Pick<ProbeOptions, 'timeout' | 'quietStream'> {
  json?: boolean;
}

async function targetOf(plan: Plan): Promise<ProbeTarget> {
  // It starts nothing, and refuses a wrong target as the other commands do.
  await sourceOf(plan);
  const [first = '', ...args] = plan.words;
  return isUrl(first) ? { ...plan.target, url: first } : { ...plan.target, command: first, args };
}

export async function runProbe(plan: Plan, flags: ProbeFlags): Promise<void> {
  const status = new StatusLine();
  const { timeout, quietStream } = flags;
  // What the server says on stderr is in the report where it matters.
  const options = { timeout, quietStream, signal: stopSignal(), log: byLevel(() => plan.outlet.log.debug) };
  const onStep = (step: string): void => status.show(`Probing: ${step}`);
  const report = await probe(await targetOf(plan), { ...options, onStep }).finally(() => status.clear());
  const paint = painter(hasColour(process.stdout));
  await print(flags.json ? `${printableLines(JSON.stringify(report, null, 2))}\n` : renderReport(report, paint));
  if (!report.ok) process.exitCode = 1;
}
