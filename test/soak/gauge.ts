/** Loaded into `serve` with --import. On SIGUSR2 it collects garbage and prints what the process still holds. */
import { subscribe } from 'node:diagnostics_channel';
import type { Server } from 'node:http';
import type { Socket } from 'node:net';

// Node lists only the timers that keep a process alive, and most of ours do not.
const timers = new Set<NodeJS.Timeout & { _destroyed?: boolean }>();

function liveTimers(): number {
  for (const timer of timers) if (timer._destroyed) timers.delete(timer);
  return timers.size;
}

let made = 0;
for (const name of ['setTimeout', 'setInterval'] as const) {
  const original = globalThis[name] as (...args: unknown[]) => NodeJS.Timeout;
  const counting = (...args: unknown[]): NodeJS.Timeout => {
    const timer = original(...args);
    timers.add(timer);
    if (++made % 1000 === 0) liveTimers();
    return timer;
  };
  Object.assign(globalThis, { [name]: counting });
}

let server: Server | undefined;
subscribe('http.server.request.start', (message) => {
  ({ server } = message as { server: Server });
});

const connections = new Set<Socket>();
subscribe('net.server.socket', (message) => {
  const { socket } = message as { socket: Socket };
  connections.add(socket.on('close', () => connections.delete(socket)));
});

process.on('SIGUSR2', () => {
  // What clients keep alive or have opened for later is no leak.
  for (const socket of connections) if (socket.bytesRead === 0) socket.destroy();
  server?.closeIdleConnections();
  const live = liveTimers();
  globalThis.gc?.();
  globalThis.gc?.();
  const { heapUsed, external } = process.memoryUsage();
  const handles = process.getActiveResourcesInfo();
  const sockets = handles.filter((name) => name === 'TCPSocketWrap').length;
  const gauges = { memory: heapUsed + external, timers: live, handles: handles.length, sockets };
  process.stdout.write(`${JSON.stringify(gauges)}\n`);
});
