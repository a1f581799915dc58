import type { Command } from 'commander';
import type { CallFlags } from './diagnosis/run-call.js';
import { config } from './features/config.js';
import { login } from './features/login.js';
import { logs } from './features/logs.js';
import { target } from './features/target.js';
import { trace } from './features/trace.js';
import { withPlan } from './plan.js';

export function addCall(program: Command): void {
  const command = program
    .command('call')
    .description('run one tool and print its result')
    .option('--tool <name>', 'the tool to run')
    .option('--args <json>', 'its arguments: a JSON object, @FILE, or - for stdin (default: {})')
    .option('--json', 'print the whole result as JSON')
    .option('--timeout <duration>', 'the longest silence from the server; progress resets it (default: none)')
    .option('--max-time <duration>', "the call's whole time (default: 1h)")
    .option('--max-message <size>', 'the largest message in either direction (default: 64MiB)');
  withPlan<CallFlags>(command, [logs, target, login, trace, config], async (plan, flags) => {
    await (await import('./diagnosis/run-call.js')).runCall(plan, flags);
  });
}
