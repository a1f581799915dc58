import { once } from 'node:events';
import type { Command } from 'commander';
import { callers } from './features/callers.js';
import { config } from './features/config.js';
import { isolation } from './features/isolation.js';
import { listening } from './features/listening.js';
import { login } from './features/login.js';
import { logs } from './features/logs.js';
import { monitoring } from './features/monitoring.js';
import { outlet } from './features/outlet.js';
import { policy } from './features/policy.js';
import { target } from './features/target.js';
import { tasks } from './features/tasks.js';
import { trace } from './features/trace.js';
import { type Plan, sourceOf, withPlan } from './plan.js';
import { stopSignal } from './signals.js';

async function serve(plan: Plan): Promise<void> {
  const signal = stopSignal();
  const stopped = once(signal, 'abort');
  const { serveHttp } = await import('../api/serve-http.js');
  const server = await serveHttp(await sourceOf(plan), { ...plan.outlet, signal }).catch((error) => {
    if (!signal.aborted) throw error;
  });
  if (!server) return;
  plan.outlet.log.info(`Listening on ${server.url} for MCP clients`);
  await stopped;
  await server.close();
}

export function addServe(program: Command): void {
  const command = program
    .command('serve')
    .description('offer a server over HTTP, at /mcp (and /sse for the oldest clients)');
  withPlan(
    command,
    [logs, listening, callers, target, login, isolation, outlet, tasks, monitoring, trace, policy, config],
    serve,
  );
}
