/** What `nodeHandler` and `fetchHandler` share. */

import { isAuthenticated } from '../auth/caller-options.js';
import { principalOf } from '../embedded/auth-info.js';
import { ownUrl, whereabouts } from '../inbound/mounted.js';
import { describe, Failure } from '../protocol/errors.js';
import type { Exchange } from '../protocol/exchange.js';
import { ANONYMOUS, LOCAL, type Middleware, type Principal, type Source } from '../protocol/service.js';
import { type HttpOptions, openHttpOutlet } from './http-outlet.js';
import { type Closable, closable } from './outlet.js';

/** A handler that runs inside your own HTTP server. */
export interface Mounted extends Closable {
  /** Resolves when the source has started, and rejects if it never can. Requests need not wait for it. */
  readonly ready: Promise<void>;
}

export interface Mount {
  /** `address` is the other end's, and `authInfo` is whatever the application's own authentication left. */
  handle(exchange: Exchange & { url: string }, address: string | undefined, authInfo: unknown): void;
  readonly controls: Mounted;
}

/** Refused, unless authentication says who it is. */
const STRANGER: Principal = { ...ANONYMOUS };

const refuseStrangers: Middleware = (next, { gates }) => {
  gates.push(({ principal }) => {
    if (principal !== STRANGER) return false;
    throw new Failure(
      'forbidden',
      'This caller is not authenticated, and may not be on this machine. Authenticate callers, or set allowAnonymous',
    );
  });
  return next;
};

const UNSURE =
  'The MCP handler was not told where its callers are, so anyone who can reach this port could use it. ' +
  'Pass remoteAddress or authInfo with each request, or set token or allowAnonymous';

/** Starts the source. Throws UsageError. */
export function mount(source: Source, options: HttpOptions): Mount {
  const middleware = [refuseStrangers, ...(options.middleware ?? [])];
  const { endpoint, dispatcher, drain } = openHttpOutlet(source, { ...options, middleware });
  const { service, context } = dispatcher;
  const ready = service.start();
  ready.catch((error) => context.log.error(`The server did not start: ${describe(error)}`));
  const hasServer = (name: string): boolean => service.hasServer(name);
  let warned = false;

  function unidentified({ headers }: Exchange, address: string | undefined): Principal {
    if (options.allowAnonymous) return ANONYMOUS;
    const where = isAuthenticated(options) ? 'remote' : whereabouts(address, headers);
    if (where === 'unsure' && !warned) context.log.warn(UNSURE);
    warned ||= where === 'unsure';
    return where === 'local' ? LOCAL : where === 'remote' ? STRANGER : ANONYMOUS;
  }

  const closer = closable(async () => {
    await drain();
    endpoint.close();
    await service.close();
  });
  return {
    handle(exchange, address, authInfo) {
      exchange.url = ownUrl(exchange.url, hasServer);
      exchange.principal = principalOf(authInfo) ?? unidentified(exchange, address);
      endpoint.handle(exchange);
    },
    controls: { ready, ...closer },
  };
}
