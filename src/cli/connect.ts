import type { Command } from 'commander';
import { serveStdio } from '../api/serve-stdio.js';
import { config } from './features/config.js';
import { login } from './features/login.js';
import { logs } from './features/logs.js';
import { monitoring } from './features/monitoring.js';
import { outlet } from './features/outlet.js';
import { policy } from './features/policy.js';
import { target } from './features/target.js';
import { trace } from './features/trace.js';
import { type Plan, sourceOf, withPlan } from './plan.js';
import { stopSignal } from './signals.js';

async function connect(plan: Plan): Promise<void> {
  const signal = stopSignal();
  const server = await serveStdio(await sourceOf(plan), { ...plan.outlet, signal });
  await server.closed;
}

export function addConnect(program: Command): void {
  const command = program.command('connect').description('offer a server on stdio');
  withPlan(command, [logs, target, login, outlet, monitoring, trace, policy, config], connect);
}
