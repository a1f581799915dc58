/** What the HTTP outlets share: the endpoint with its guards, whatever server carries it. */
import { tokenGate } from '../auth/token.js';
import { Endpoint, type EndpointOptions } from '../inbound/endpoint.js';
import { OriginGuard } from '../inbound/origin-guard.js';
import { UsageError } from '../protocol/errors.js';
import type { Gate } from '../protocol/exchange.js';
import { ANONYMOUS, LOCAL, type Principal, type Source } from '../protocol/service.js';
import { type Duration, milliseconds } from '../protocol/units.js';
import { type Outlet, type OutletOptions, openOutlet } from './outlet.js';

/** The options of every HTTP outlet. */
export interface HttpOptions extends OutletOptions {
  /** Origins whose pages may call, beside loopback ones. Each gets CORS. */
  allowOrigins?: readonly string[] | undefined;
  /** Names that the Host header may have, beside loopback ones. */
  allowHosts?: readonly string[] | undefined;
  /** The endpoint's URL as its clients see it. Its host is allowed. */
  publicUrl?: string | undefined;
  /** A bearer token that callers must present. */
  token?: string | undefined;
  /** Serves callers that are not authenticated, as strangers to each other. */
  allowAnonymous?: boolean | undefined;
  /** The longest silence on a response. Default: `10s`. */
  keepAlive?: Duration | undefined;
  /** A legacy session with nothing open for this long is ended. Default: `30m`. */
  sessionIdle?: Duration | undefined;
  /** The most legacy sessions at once. Default: 10,000. */
  maxSessions?: number | undefined;
}

export interface HttpOutlet extends Outlet {
  readonly endpoint: Endpoint;
  /** Who a caller is until a gate says otherwise. */
  readonly principal: Principal;
}

export function isAuthenticated(options: HttpOptions): boolean {
  return options.token !== undefined;
}

function publicHosts({ publicUrl }: HttpOptions): string[] {
  if (publicUrl === undefined) return [];
  if (URL.canParse(publicUrl) && /^https?:/i.test(publicUrl)) return [new URL(publicUrl).hostname];
  throw new UsageError('--public-url takes a URL such as https://mcp.example.com/mcp');
}

/** Starts nothing. Throws UsageError. */
export function openHttpOutlet(source: Source, options: HttpOptions, route?: EndpointOptions['route']): HttpOutlet {
  const { token, maxSessions = 10_000 } = options;
  if (token !== undefined && !/^\S+$/.test(token)) throw new UsageError('The token must not be empty or hold spaces');
  if (!Number.isInteger(maxSessions) || maxSessions < 1)
    throw new UsageError('--max-sessions takes a whole number above zero');
  const gates: Gate[] = token === undefined ? [] : [tokenGate(token)];
  const settings: EndpointOptions = {
    guard: new OriginGuard(options.allowOrigins ?? [], [...(options.allowHosts ?? []), ...publicHosts(options)]),
    gates,
    modernOnly: options.modernOnly ?? false,
    keepAlive: milliseconds(options.keepAlive ?? '10s', '--keep-alive'),
    sessionIdle: milliseconds(options.sessionIdle ?? '30m', '--session-idle'),
    maxSessions,
    route,
  };
  const outlet = openOutlet(source, options, false);
  // Middleware is opened from the inside out.
  gates.push(...outlet.dispatcher.context.gates.toReversed());
  const principal = options.allowAnonymous ? ANONYMOUS : LOCAL;
  return { ...outlet, endpoint: new Endpoint(outlet.dispatcher, settings), principal };
}
