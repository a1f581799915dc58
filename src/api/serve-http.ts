import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { networkInterfaces } from 'node:os';
import { isAuthenticated } from '../auth/caller-options.js';
import { joinBalancer, leaveBalancer } from '../inbound/leave-balancer.js';
import { NodeExchange } from '../inbound/node-exchange.js';
import { settles } from '../protocol/cancel.js';
import { UsageError } from '../protocol/errors.js';
import type { Source } from '../protocol/service.js';
import { checkPort } from '../protocol/units.js';
import { isRedisUrl } from '../stores/redis.js';
import { inUrl, isLoopback } from '../wire/hosts.js';
import { type HttpOptions, openHttpOutlet } from './http-outlet.js';
import { type Closable, closable } from './outlet.js';

/** Longer than a load balancer's usual 60 s, so that it never reuses a connection that we are closing. */
const IDLE_CONNECTION = 75_000;
/** How long clients have to read their last responses at shutdown. */
const FLUSH_TIME = 2000;

export interface ServeHttpOptions extends HttpOptions {
  /** 0 picks a free one. Default: 8080. */
  port?: number | undefined;
  /** Beyond loopback, it needs authentication or `allowAnonymous`. Default: `127.0.0.1`. */
  host?: string | undefined;
  /** Serves HTTPS with this certificate chain and key, as PEM. */
  tls?: { cert: string | Buffer; key: string | Buffer } | undefined;
  /** Closes the server, even while it is starting. */
  signal?: AbortSignal | undefined;
}

/** A listening server. */
export interface HttpServer extends Closable {
  /** The MCP endpoint, such as `http://127.0.0.1:8080/mcp`. */
  readonly url: string;
}

/** The addresses that are listened on. A page cannot rebind an address, as it can a name. */
function ownHosts(host: string): string[] {
  if (host !== '0.0.0.0' && host !== '::') return [inUrl(host)];
  const addresses = Object.values(networkInterfaces()).flatMap((list) => list ?? []);
  return addresses.map(({ address }) => inUrl(address));
}

async function newServer({ tls }: ServeHttpOptions): Promise<Server> {
  const options = { keepAliveTimeout: IDLE_CONNECTION };
  if (!tls) return createServer(options);
  const https = await import('node:https');
  try {
    if (tls.cert.length === 0 || tls.key.length === 0) throw new Error('It is empty');
    return https.createServer({ ...options, ...tls });
  } catch (cause) {
    throw new UsageError('--tls-cert and --tls-key take a certificate and its unencrypted key, as PEM', { cause });
  }
}

async function listen(server: Server, port: number, host: string, scheme: string): Promise<string> {
  await once(server.listen({ port, host, backlog: 4096 }), 'listening').catch((error: NodeJS.ErrnoException) => {
    const reason = error.code === 'EADDRINUSE' ? 'it is in use; choose another with --port' : error.message;
    throw new Error(`Cannot listen on ${inUrl(host)}:${port}: ${reason}`);
  });
  const name = host === '0.0.0.0' || host === '::' ? 'localhost' : inUrl(host);
  return `${scheme}://${name}:${(server.address() as AddressInfo).port}/mcp`;
}

/**
 * Offers a source over HTTP, to clients of every revision. Resolves when the source has started, and rejects if it
 * never can.
 */
export async function serveHttp(source: Source, options: ServeHttpOptions = {}): Promise<HttpServer> {
  const { port = 8080, host = '127.0.0.1', signal } = options;
  checkPort(port, '--port');
  if (!isLoopback(host) && !isAuthenticated(options) && !options.allowAnonymous) {
    throw new UsageError(
      `Anyone who can reach ${host} could use the server. Set MCP_FERRY_TOKEN, or pass --tokens-file, --issuer or --allow-anonymous`,
    );
  }
  const server = await newServer(options);
  const allowHosts = [...(options.allowHosts ?? []), ...ownHosts(host)];
  const { endpoint, dispatcher, principal, drain } = openHttpOutlet(
    source,
    { ...options, allowHosts },
    { mounted: false },
  );
  if (isRedisUrl(options.store)) joinBalancer(server, dispatcher);
  server.on('request', (request, response) => {
    endpoint.handle(new NodeExchange(request, response, principal));
  });
  const handle = closable(async () => {
    if (isRedisUrl(options.store)) await leaveBalancer(server, dispatcher);
    const stopped = new Promise((resolve) => server.close(resolve));
    await drain();
    endpoint.close();
    const sweeping = setInterval(() => server.closeIdleConnections(), 10);
    await Promise.all([settles(stopped, FLUSH_TIME), dispatcher.service.close()]);
    clearInterval(sweeping);
    server.closeAllConnections();
  });
  try {
    signal?.throwIfAborted();
    const url = await listen(server, port, host, options.tls ? 'https' : 'http');
    signal?.addEventListener('abort', handle.close, { once: true });
    server.on('error', (error) => dispatcher.context.log.error(`A connection could not be accepted: ${error.message}`));
    await dispatcher.service.start();
    signal?.throwIfAborted();
    return { url, ...handle };
  } catch (error) {
    await handle.close();
    throw error;
  }
}
