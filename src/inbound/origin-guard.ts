/** Keeps web pages out unless they are allowed: the Origin and Host checks, and CORS. */
import { Failure, UsageError } from '../protocol/errors.js';
import { type Exchange, header } from '../protocol/exchange.js';
import { isLoopback } from '../wire/hosts.js';

const EXPOSED = 'mcp-session-id, mcp-protocol-version, www-authenticate, retry-after, dpop-nonce';
const HOST = /^(\[[\da-f:.]+\]|[\w.-]+)(?::\d{1,5})?$/i;

/** Extension and app schemes have no `origin` in the URL standard, yet browsers send one. */
function originOf(url: URL): string {
  return `${url.protocol}//${url.host}`;
}

function normalOrigin(origin: string): string {
  if (origin === '*') return origin;
  if (URL.canParse(origin) && new URL(origin).host !== '') return originOf(new URL(origin));
  throw new UsageError(`--allow-origin takes a scheme and a host, such as https://app.example.com; got "${origin}"`);
}

function normalHost(host: string): string {
  if (host === '*' || HOST.test(host)) return host.toLowerCase();
  throw new UsageError(`--allow-host takes a host name, such as mcp.example.com; got "${host}"`);
}

export class OriginGuard {
  private readonly origins: Set<string>;
  private readonly hosts: Set<string>;
  /** Nearly every request repeats the one before. */
  private lastHost: string | undefined = undefined;

  /** Loopback names are always allowed. A host with no port is allowed on any. */
  constructor(origins: readonly string[], hosts: readonly string[]) {
    this.origins = new Set(origins.map(normalOrigin));
    this.hosts = new Set(hosts.map(normalHost));
  }

  /** Adds CORS headers, and returns true if it has answered a preflight. Throws a Failure to refuse. */
  check(exchange: Exchange): boolean {
    const { headers } = exchange;
    const origin = header(headers, 'origin');
    if (origin !== undefined) {
      if (!this.allowsOrigin(origin)) throw new Failure('forbidden', 'This Origin is not allowed; see --allow-origin');
      exchange.setHeader('access-control-allow-origin', origin);
      exchange.setHeader('access-control-expose-headers', EXPOSED);
      exchange.setHeader('vary', 'origin');
    } else if (headers['sec-fetch-site'] === 'cross-site') {
      // An image or a frame sends no Origin, and could still open a stream.
      throw new Failure('forbidden', 'A request from another site needs an allowed Origin; see --allow-origin');
    }
    const host = header(headers, 'host') ?? '';
    if (host !== this.lastHost && !this.allowsHost(host.toLowerCase())) {
      throw new Failure('forbidden', 'This Host is not allowed; see --allow-host and --public-url');
    }
    this.lastHost = host;
    if (exchange.method !== 'OPTIONS' || origin === undefined) return false;
    exchange.setHeader('access-control-allow-methods', 'GET, POST, DELETE');
    // Tools name their own Mcp-Param-* headers, so no fixed list could hold them all.
    exchange.setHeader('access-control-allow-headers', header(headers, 'access-control-request-headers') ?? '');
    exchange.setHeader('access-control-max-age', '600');
    exchange.send(204);
    return true;
  }

  private allowsOrigin(origin: string): boolean {
    if (this.origins.has('*')) return true;
    if (!URL.canParse(origin)) return false;
    const url = new URL(origin);
    return this.origins.has(originOf(url)) || (/^https?:$/.test(url.protocol) && isLoopback(url.hostname));
  }

  private allowsHost(host: string): boolean {
    const name = HOST.exec(host)?.[1] ?? '';
    return isLoopback(name) || this.hosts.has(name) || this.hosts.has(host) || this.hosts.has('*');
  }
}
