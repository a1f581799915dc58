/** What the HTTP outlets share: the endpoint with its guards, whatever server carries it. */
import type { CallerOptions } from '../auth/caller-options.js';
import { callersOf } from '../auth/callers.js';
import { Endpoint, type EndpointOptions } from '../inbound/endpoint.js';
import { OriginGuard } from '../inbound/origin-guard.js';
import { defaultCapacity } from '../middleware/limits/capacity.js';
import { UsageError } from '../protocol/errors.js';
import { ANONYMOUS, LOCAL, type Principal, type Source } from '../protocol/service.js';
import { byteCount, type Duration, milliseconds, type Size, wholeCount } from '../protocol/units.js';
import { type Outlet, type OutletOptions, openOutlet } from './outlet.js';
import { stderrLog } from './stderr-log.js';

/** The options of every HTTP outlet. */
export interface HttpOptions extends OutletOptions, CallerOptions {
  /** Origins whose pages may call, beside loopback ones. Each gets CORS. */
  allowOrigins?: readonly string[] | undefined;
  /** Names that the Host header may have, beside loopback ones. */
  allowHosts?: readonly string[] | undefined;
  /** Serves callers that are not authenticated, as strangers to each other. */
  allowAnonymous?: boolean | undefined;
  /** The longest silence on a response. Default: `10s`. */
  keepAlive?: Duration | undefined;
  /** A legacy session with nothing open for this long is ended. Default: `30m`. */
  sessionIdle?: Duration | undefined;
  /** The most legacy sessions at once. Default: 10,000. */
  maxSessions?: number | undefined;
  /** The most bytes of large request bodies that are held at once. More wait, and then get 503. Default: `128MiB`. */
  maxBuffered?: Size | undefined;
}

export interface HttpOutlet extends Outlet {
  readonly endpoint: Endpoint;
  /** Who a caller is until a gate says otherwise. */
  readonly principal: Principal;
}

function publicHosts({ publicUrl }: HttpOptions): string[] {
  if (publicUrl === undefined) return [];
  if (URL.canParse(publicUrl) && /^https?:/i.test(publicUrl)) return [new URL(publicUrl).hostname];
  throw new UsageError('--public-url takes a URL such as https://mcp.example.com/mcp');
}

/** It is `mounted` in an application's server, unless it has a port of its own. Starts nothing. Throws UsageError. */
export function openHttpOutlet(source: Source, options: HttpOptions, { mounted } = { mounted: true }): HttpOutlet {
  const { maxSessions = 10_000, maxBuffered, log = stderrLog() } = options;
  wholeCount(maxSessions, '--max-sessions');
  const hosts = [...(options.allowHosts ?? []), ...publicHosts(options)];
  const { gates, middleware } = callersOf(options, mounted, log);
  const settings: EndpointOptions = {
    guard: new OriginGuard(options.allowOrigins ?? [], hosts),
    gates,
    modernOnly: options.modernOnly ?? false,
    keepAlive: milliseconds(options.keepAlive ?? '10s', '--keep-alive'),
    sessionIdle: milliseconds(options.sessionIdle ?? '30m', '--session-idle'),
    maxSessions,
    maxBuffered: maxBuffered === undefined ? undefined : byteCount(maxBuffered, '--max-buffered'),
  };
  const outlet = openOutlet(
    source,
    { ...options, log, middleware: [...middleware, defaultCapacity, ...(options.middleware ?? [])] },
    false,
  );
  // Middleware is opened from the inside out.
  gates.push(...outlet.dispatcher.context.gates.toReversed());
  const principal = options.allowAnonymous ? ANONYMOUS : LOCAL;
  const endpoint = new Endpoint(outlet.dispatcher, settings);
  outlet.serveForwarded((exchange) => endpoint.handle(exchange));
  return { ...outlet, endpoint, principal };
}
