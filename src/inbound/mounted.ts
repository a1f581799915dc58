/** What differs for an endpoint inside someone else's HTTP server: the path, the body, and what is known of callers. */
import { type Bytes, fromBuffer, fromText } from '../json/bytes.js';
import { Failure } from '../protocol/errors.js';
import { header, routeOf } from '../protocol/exchange.js';
import type { HttpHeaders } from '../protocol/service.js';
import { isLoopback } from '../wire/hosts.js';

/** What an endpoint answers at the root, beside MCP. */
const AS_GIVEN = /^\/(?:mcp$|healthz|readyz|metrics|\.well-known\/)/;

/**
 * The URL as it would be on a port of our own. Any path that the application sends us is the endpoint, and only its
 * last two segments can name something else.
 */
export function ownUrl(url: string, hasServer: (name: string) => boolean): string {
  if (AS_GIVEN.test(url)) return url;
  const [path = ''] = url.split('?', 1);
  const segments = path.split('/').filter((segment) => segment !== '');
  const named = `/${segments.slice(-2).join('/')}`;
  const server = routeOf(named)?.server;
  const own =
    server !== undefined && hasServer(server) ? named : `/${routeOf(`/${segments.at(-1)}`)?.endpoint ?? 'mcp'}`;
  return own + url.slice(path.length);
}

/** The bytes of a body that a framework has read. */
export function parsedBody(body: unknown): Bytes | Failure {
  if (body === undefined) {
    return new Failure('internal', 'The application has read the request body and did not pass it to the MCP handler');
  }
  if (Buffer.isBuffer(body)) return fromBuffer(body);
  try {
    return fromText(typeof body === 'string' ? body : JSON.stringify(body));
  } catch {
    return new Failure('invalid', 'The body is nested too deeply, or is not JSON');
  }
}

/**
 * `local`: this machine's user. `relayed`: from this machine, but perhaps for someone else.
 * `unsure`: with no address, and nothing that says it is from afar. `remote`: from another machine.
 */
export type Whereabouts = 'local' | 'relayed' | 'unsure' | 'remote';

const PROXIED = ['forwarded', 'x-forwarded-for', 'x-real-ip', 'via'];
/** Credentials that the application may have checked: its users are then not all one. */
const PERSONAL = ['authorization', 'cookie', 'x-api-key'];

function isLocalAddress(address: string): boolean {
  return isLoopback(address.trim().replace(/^::ffff:/i, ''));
}

export function whereabouts(address: string | undefined, headers: HttpHeaders): Whereabouts {
  const localHost = isLoopback(header(headers, 'host')?.replace(/:\d+$/, '') ?? '');
  if (address === undefined) {
    const hops = header(headers, 'x-forwarded-for')?.split(',') ?? [];
    return localHost && hops.every(isLocalAddress) ? 'unsure' : 'remote';
  }
  if (!isLocalAddress(address)) return 'remote';
  const has = (name: string): boolean => headers[name] !== undefined;
  return localHost && !PROXIED.some(has) && !PERSONAL.some(has) ? 'local' : 'relayed';
}
