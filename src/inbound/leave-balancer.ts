import { type Server as HttpServer, ServerResponse } from 'node:http';
import { Server } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { settles } from '../protocol/cancel.js';
import type { Dispatcher } from './dispatcher.js';

/** The longest wait for a lull, and then for the balancer to use up the connections that it keeps. */
const PATIENCE = 1000;
/** A turn of the event loop that takes fewer milliseconds than this had nothing to do. */
const LULL = 0.1;

/**
 * Keeps a balancer from reusing the connection of a response that may end during a shutdown: a stream, or one that is
 * sent while draining. The next call on it would arrive just as the last one lets the process go.
 */
export function joinBalancer(server: HttpServer, dispatcher: Dispatcher): void {
  function writeHead(this: ServerResponse, status: number, headers: string[]): ServerResponse {
    if (dispatcher.draining || !headers.includes('content-length')) this.shouldKeepAlive = false;
    return ServerResponse.prototype.writeHead.call(this, status, headers);
  }
  server.prependListener('request', (_request, response) => Object.assign(response, { writeHead }));
}

/**
 * Stops taking requests from a load balancer that has not been told to stop sending. A balancer tries another replica
 * after a refused connection, but not after a reset, since the POST that it sent may have run.
 */
export async function leaveBalancer(server: HttpServer, dispatcher: Dispatcher): Promise<void> {
  // Closing resets the connections that the kernel has accepted and we have not, so it waits for a turn with none.
  const deadline = performance.now() + PATIENCE;
  let arrivals = 0;
  server.on('connection', () => arrivals++);
  for (let lulls = 0; lulls < 2 && performance.now() < deadline; ) {
    const [before, start] = [arrivals, performance.now()];
    await nextTurn();
    lulls = arrivals === before && performance.now() - start < LULL ? lulls + 1 : 0;
  }
  // HTTP's own `close` would also end the idle connections, just as the balancer may be using one.
  const closed = new Promise((resolve) => Server.prototype.close.call(server, resolve));
  // From now on, each response closes its connection.
  dispatcher.draining = true;
  await settles(closed, PATIENCE);
}
