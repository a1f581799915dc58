import { type ProbeOptions, type ProbeTarget, probe } from '../../api/probe.js';
import type { ConfigReport } from '../../api/probe-config.js';
import { commandLine } from '../../config/sandbox.js';
import { painter, renderReport, renderTable } from '../../probe/render.js';
import type { ProbeReport } from '../../probe/report.js';
import { UsageError } from '../../protocol/errors.js';
import { byLevel } from '../../protocol/log.js';
import { defaultsOf, sandboxOf } from '../features/config.js';
import type { ConfigFlags } from '../load-config.js';
import { isUrl, type Plan, sourceOf } from '../plan.js';
import { stopSignal } from '../signals.js';
import { hasColour, print, printableLines, StatusLine } from './terminal.js';

export interface ProbeFlags extends ConfigFlags, Pick<ProbeOptions, 'timeout' | 'quietStream'> {
  json?: boolean;
}

async function targetOf(plan: Plan): Promise<ProbeTarget> {
  // It starts nothing, and refuses a wrong target as the other commands do.
  await sourceOf(plan);
  const [first = '', ...args] = plan.words;
  return isUrl(first) ? { ...plan.target, url: first } : { ...plan.target, command: first, args };
}

async function examine(plan: Plan, flags: ProbeFlags, options: ProbeOptions): Promise<ProbeReport | ConfigReport> {
  if (flags.config === undefined) {
    const target = await targetOf(plan);
    if (!('command' in target)) return probe(target, options);
    const [command, ...args] = commandLine({ ...target, args: target.args ?? [], sandbox: sandboxOf(flags) });
    return { ...(await probe({ ...target, command, args }, options)), target: target.command };
  }
  if (plan.words.length > 0) throw new UsageError('Name one target: --config FILE, a URL, or -- and a command');
  const [{ probeConfig }, { loadAsking }] = await Promise.all([
    import('../../api/probe-config.js'),
    import('../load-config.js'),
  ]);
  const { inputs } = await loadAsking(flags);
  const defaults = { ...defaultsOf(plan.target), sandbox: sandboxOf(flags) };
  const report = await probeConfig(flags.config, { ...options, defaults, inputs, prefer: flags.prefer });
  for (const warning of report.warnings) plan.outlet.log.warn(warning);
  return report;
}

export async function runProbe(plan: Plan, flags: ProbeFlags): Promise<void> {
  const status = new StatusLine();
  const report = await examine(plan, flags, {
    timeout: flags.timeout,
    quietStream: flags.quietStream,
    signal: stopSignal(),
    // What the server says on stderr is in the report where it matters.
    log: byLevel(() => plan.outlet.log.debug),
    onStep: (step) => status.show(`Probing: ${step}`),
  }).finally(() => status.clear());
  const paint = painter(hasColour(process.stdout));
  if (flags.json) await print(`${printableLines(JSON.stringify(report, null, 2))}\n`);
  else await print('servers' in report ? renderTable(report.servers, paint) : renderReport(report, paint));
  if (!report.ok) process.exitCode = 1;
}
