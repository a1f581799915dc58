/** What differs for an endpoint inside someone else's HTTP server: the path, the body, and what is known of callers. */
import { type Bytes, fromBuffer, fromText } from '../json/bytes.js';
import { Failure } from '../protocol/errors.js';
import { header, type Route, routeOf } from '../protocol/exchange.js';
import type { HttpHeaders } from '../protocol/service.js';
import { isLoopback } from '../wire/loopback.js';

const MCP: Route = { endpoint: 'mcp', server: undefined };

/** Any path that the application sends us is the endpoint. Only its last two segments can name something else. */
export function mountedRoute(url: string, hasServer: (name: string) => boolean): Route {
  if (url === '/mcp') return MCP;
  const segments = (url.split('?', 1)[0] as string).split('/').filter((segment) => segment !== '');
  const named = routeOf(`/${segments.slice(-2).join('/')}`);
  if (named?.server !== undefined && hasServer(named.server)) return named;
  return routeOf(`/${segments.at(-1)}`) ?? MCP;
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
