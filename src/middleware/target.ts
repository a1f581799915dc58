/** What a request acts on, whether it was sent to `/mcp` or to `/NAME/mcp`, and whether its body has been read. */
import { type Exchange, header, routeOf } from '../protocol/exchange.js';
import type { Request } from '../protocol/message.js';
import { CACHEABLE, LISTEN, MAY_ASK, REMOVED } from '../protocol/methods.js';
import { mergedName, serverName, splitName, splitUri } from '../protocol/server-names.js';
import type { Call, Service } from '../protocol/service.js';
import { MODERN } from '../protocol/versions.js';
import { decodeValue } from '../wire/mirrored.js';
import { anyGlob, anyLooseGlob, type Globs, loose, type Matcher } from './glob.js';

/** The requests that a client can make in some revision. */
export const METHODS: ReadonlySet<string> = new Set([
  ...[...CACHEABLE, ...MAY_ASK, ...REMOVED, LISTEN, 'completion/complete'],
  ...['tasks/get', 'tasks/update', 'tasks/cancel', 'tasks/result', 'tasks/list'],
]);

const LOOSE_METHODS = new Set([...METHODS].map(loose));

/** Whether a server that ignores letter case would take an unknown method for one that rules are about. */
export function isDisguised(method: string): boolean {
  return !METHODS.has(method) && method.length < 100 && LOOSE_METHODS.has(loose(method));
}

export type Kind = 'tool' | 'prompt' | 'resource';

export interface Target {
  readonly method: string;
  /** Its name in a config file, where the request shows it. */
  readonly server: string | undefined;
  readonly kind: Kind | undefined;
  /** The server's own name for the tool or prompt, or the resource's URI. Undefined unless it was given as text. */
  readonly name: string | undefined;
}

function kindOf(method: string): Kind | undefined {
  switch (method) {
    case 'tools/call':
      return 'tool';
    case 'prompts/get':
      return 'prompt';
    case 'resources/read':
    case 'resources/subscribe':
      return 'resource';
    default:
      return undefined;
  }
}

/** `server` is the one that was addressed. With none, a merged name is split. */
export function locate(next: Service, method: string, name: string | undefined, server: string | undefined): Target {
  const kind = kindOf(method);
  if (kind === undefined || name === undefined) return { method, server, kind, name: undefined };
  const owned = server === undefined ? (kind === 'resource' ? splitUri : splitName)(name) : undefined;
  if (owned && next.hasServer(owned.server)) return { method, server: owned.server, kind, name: owned.name };
  return { method, server, kind, name };
}

export function targetOf(next: Service, { method, params }: Request, server: Call['server']): Target {
  return locate(next, method, params.get(kindOf(method) === 'resource' ? 'uri' : 'name')?.string, server);
}

/** What the headers of a modern request claim. A claim can be false, so it is grounds for a refusal and nothing else. */
export function claimedTarget(next: Service, { method: verb, headers, url }: Exchange): Target | undefined {
  const method = header(headers, 'mcp-method');
  if (verb !== 'POST' || method === undefined || headers['mcp-protocol-version'] !== MODERN) return undefined;
  const route = routeOf(url);
  if (route?.endpoint !== 'mcp' || isNotice(method)) return undefined;
  if (route.server !== undefined && !next.hasServer(route.server)) return undefined;
  const name = header(headers, 'mcp-name');
  return locate(next, method, name && decodeValue(name), route.server);
}

/** False for a call with no id, which some servers run all the same. */
export function isNotice(method: string): boolean {
  return method.startsWith('notifications/');
}

/** Matches a server by patterns that are spelt as in its URL, or as in its config file. */
export function serverMatcher(patterns: Globs, exact: boolean): Matcher {
  return (exact ? anyGlob : anyLooseGlob)([patterns].flat().map((pattern) => serverName(pattern, true)));
}

/** Matches a tool or prompt by its own name, or by its merged name if the pattern is written as one. */
export function nameMatcher(patterns: Globs, exact: boolean): (name: string, server: string | undefined) => boolean {
  const compile = exact ? anyGlob : anyLooseGlob;
  const own = compile(patterns);
  const joined = [patterns].flat().filter((pattern) => splitName(pattern));
  if (joined.length === 0) return own;
  const merged = compile(joined);
  return (name, server) => own(name) || (server !== undefined && merged(mergedName(server, name)));
}

const UPKEEP = new Set(['initialize', 'server/discover', 'ping', 'tasks/cancel', 'resources/unsubscribe']);

/** Requests that no limit counts: a client that is over one must still be able to connect, stay connected and stop. */
export function isUpkeep(method: string): boolean {
  return UPKEEP.has(method);
}
