import type { Command } from 'commander';
import type { ProbeFlags } from './diagnosis/run-probe.js';
import { configOptions } from './features/config.js';
import { login } from './features/login.js';
import { logs } from './features/logs.js';
import { target } from './features/target.js';
import { withPlan } from './plan.js';

export function addProbe(program: Command): void {
  const command = program
    .command('probe')
    .description('say what a server speaks and what is wrong with it')
    .option('--json', 'print the report as JSON')
    .option('--timeout <duration>', 'the longest wait for one answer (default: 60s)')
    .option('--quiet-stream <duration>', 'hold a stream open for this long, to see whether it survives');
  withPlan<ProbeFlags>(command, [logs, target, login, configOptions], async (plan, flags) => {
    await (await import('./diagnosis/run-probe.js')).runProbe(plan, flags);
  });
}
