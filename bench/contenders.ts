/** Starts us, our peers and the floor. Everything listens on loopback only. */
import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort } from '../test/support/nginx.js';
import { type Listening, listening, Running } from '../test/support/processes.js';
import { type Figures, type Load, measure, wrk } from './measure.js';

/** The command line of a program in bench/programs. */
export function program(name: string, ...args: string[]): string[] {
  return [process.execPath, resolve('build/bench/programs', `${name}.js`), ...args];
}

export const MCP_REMOTE = [process.execPath, resolve('bench/node_modules/mcp-remote/dist/proxy.js')];

/** Waits for a program that does not say when it listens. */
async function reachable(running: Running, url: string): Promise<Listening> {
  for (let tries = 0; tries < 300; tries++) {
    if (
      await fetch(new URL('/ping', url)).then(
        (response) => response.text().then(() => true),
        () => false,
      )
    ) {
      return Object.assign(running, { url });
    }
    await sleep(50);
  }
  await running[Symbol.asyncDispose]();
  throw new Error(`It did not start: ${running.stderr}`);
}

/** mcp-proxy. Its own limit on a body is raised to ours. */
export async function mcpProxy(child: readonly string[]): Promise<Listening> {
  const port = await freePort();
  const main = resolve('bench/node_modules/mcp-proxy/dist/bin/mcp-proxy.mjs');
  const flags = [
    '--host',
    '127.0.0.1',
    '--port',
    `${port}`,
    '--upstreamProtocol',
    'auto',
    '--maxBodySize',
    `${2 ** 26}`,
  ];
  return reachable(new Running([process.execPath, main, ...flags, '--', ...child]), `http://127.0.0.1:${port}/mcp`);
}

export function bareRelay(target: readonly string[]): Promise<Listening> {
  return listening(program('relay', 'serve', ...target));
}

/** A contender for `Report.compare`: starts a server, puts it under wrk, and stops it. */
export function underLoad(
  start: () => Promise<Listening>,
  load: Load | ((url: string) => Promise<Load>),
): () => Promise<Figures> {
  return async () => {
    await using server = await start();
    const ready = typeof load === 'function' ? await load(server.url) : load;
    return await measure(server.process.pid, (seconds) => wrk(server.url, ready, seconds));
  };
}
