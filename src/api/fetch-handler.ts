import type { AuthInfo } from '../embedded/auth-info.js';
import { FetchExchange } from '../inbound/fetch-exchange.js';
import { parsedBody } from '../inbound/mounted.js';
import type { Source } from '../protocol/service.js';
import type { HttpOptions } from './http-outlet.js';
import { type Mounted, mount } from './mount.js';

/** What the application knows of a request, and a Request cannot say. */
export interface RequestDetails {
  /** The caller, if the application has authenticated it. */
  authInfo?: AuthInfo | undefined;
  /** The IP address at the other end of the connection. */
  remoteAddress?: string | undefined;
  /** The body, if the application has read it. */
  parsedBody?: unknown;
}

export interface FetchHandler extends Mounted {
  (request: Request, details?: RequestDetails): Promise<Response>;
  /** As a framework calls it, with a second argument of its own. */
  (request: Request, context?: object): Promise<Response>;
}

/** Offers a source as a function from Request to Response, for Hono and Next.js, to clients of every revision. */
export function fetchHandler(source: Source, options: HttpOptions = {}): FetchHandler {
  const { handle, controls } = mount(source, options);
  const handler = (request: Request, details?: RequestDetails): Promise<Response> =>
    new Promise((resolve) => {
      const read = request.bodyUsed || details?.parsedBody !== undefined ? parsedBody(details?.parsedBody) : undefined;
      handle(new FetchExchange(request, resolve, read), details?.remoteAddress, details?.authInfo);
    });
  return Object.assign(handler, controls);
}
