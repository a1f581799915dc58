import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { fromText } from '../../json/bytes.js';
import { Failure, UsageError } from '../../protocol/errors.js';
import type { Exchange } from '../../protocol/exchange.js';
import type { Log } from '../../protocol/log.js';
import { optional } from '../../protocol/optional.js';
import { type Middleware, wrap } from '../../protocol/service.js';
import { checkPort } from '../../protocol/units.js';
import { inUrl, isLoopback } from '../../wire/hosts.js';
import { Meters } from './meters.js';
import { observed } from './outcome.js';

export interface MetricsOptions {
  /** Serves `/metrics` on this port, with no authentication, and not on the outlet's. 0 picks a free one. */
  port?: number | undefined;
  /** The address for `port`. Default: `127.0.0.1`. */
  host?: string | undefined;
  /** On the outlet's port, the scope that a caller needs. Default: any caller that is authenticated. */
  scope?: string | undefined;
}

type Render = () => Promise<string>;

const TYPE = 'text/plain; version=0.0.4; charset=utf-8';

function isMetrics(url: string): boolean {
  return url === '/metrics' || url.startsWith('/metrics?');
}

async function answer(exchange: Exchange, render: Render | undefined, scope: string | undefined): Promise<boolean> {
  const { anonymous, scopes } = exchange.principal;
  if (anonymous) throw new Failure('forbidden', 'Metrics are not shown to anonymous callers; use --metrics-port');
  if (scope !== undefined && !scopes.includes(scope)) throw new Failure('forbidden', `Metrics need the scope ${scope}`);
  if (exchange.method !== 'GET') throw new Failure('invalid', 'Use GET', { status: 405, headers: { allow: 'GET' } });
  if (!render) throw new Failure('overloaded', 'The server is starting', { headers: { 'retry-after': '1' } });
  exchange.setHeader('cache-control', 'no-store');
  exchange.send(200, TYPE, fromText(await render()));
  return true;
}

async function listen(port: number, host: string, render: Render, log: Log): Promise<Server> {
  const server = createServer(({ url = '', method, headers }, response) => {
    // A page can point a name of its own at loopback.
    if (isLoopback(host) && !isLoopback(headers.host?.replace(/:\d+$/, '') ?? '')) response.writeHead(403).end();
    else if (!isMetrics(url) || method !== 'GET') response.writeHead(404).end();
    else {
      render().then(
        (text) => response.writeHead(200, { 'content-type': TYPE }).end(text),
        () => response.writeHead(500).end(),
      );
    }
  });
  await once(server.listen(port, host), 'listening').catch((cause) => {
    throw new Error(`Cannot serve metrics on port ${port} (--metrics-port)`, { cause });
  });
  log.info(`Metrics are at http://${inUrl(host)}:${(server.address() as AddressInfo).port}/metrics`);
  return server;
}

/** Serves Prometheus metrics at `/metrics`. Put it first. It needs the package `prom-client`. Throws UsageError. */
export function metrics({ port, host, scope }: MetricsOptions = {}): Middleware {
  if (port !== undefined) checkPort(port, '--metrics-port');
  if (port === undefined && host !== undefined) throw new UsageError('--metrics-host needs --metrics-port');
  if (port !== undefined && scope !== undefined) {
    throw new UsageError('--metrics-scope cannot guard --metrics-port, which has no authentication');
  }
  return (next, context) => {
    const meters = new Meters();
    const service = observed(next, context, meters);
    let render: Render | undefined;
    let serving: Promise<Server | undefined> | undefined;

    async function begin(): Promise<Server | undefined> {
      if (port === undefined && context.local) {
        context.log.warn('Metrics are not served: on stdio they need a port of their own (--metrics-port)');
        return undefined;
      }
      render = meters.register(await optional('--metrics', ['prom-client'], () => import('prom-client')), next);
      return port === undefined ? undefined : listen(port, host ?? '127.0.0.1', render, context.log);
    }

    if (port === undefined)
      context.gates.push((exchange) => isMetrics(exchange.url) && answer(exchange, render, scope));
    return wrap(service, {
      async start() {
        serving = begin();
        await Promise.all([serving, service.start()]);
      },
      async close() {
        const server = await serving?.catch(() => undefined);
        server?.close().closeAllConnections();
        await service.close();
      },
    });
  };
}
