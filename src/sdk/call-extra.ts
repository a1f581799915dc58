/** What the SDKs' own HTTP transports hand a server with each request. */

import type { AuthInfo } from '../embedded/auth-info.js';
import { authInfoOf } from '../embedded/auth-info.js';
import { header } from '../protocol/exchange.js';
import type { Call, HttpHeaders } from '../protocol/service.js';

export interface CallExtra {
  readonly authInfo: AuthInfo | undefined;
  /** For 2.x. */
  readonly request: Request | undefined;
  /** For 1.x. */
  readonly requestInfo: { headers: HttpHeaders } | undefined;
}

function requestOf({ headers = {}, cancel }: Call): Request {
  const names = Object.keys(headers).filter((name) => !name.startsWith(':'));
  return new Request(`http://${header(headers, 'host')}/mcp`, {
    method: 'POST',
    headers: names.map((name) => [name, header(headers, name) ?? '']),
    signal: cancel.signal,
  });
}

/** A Request costs as much to make as a call does to run, and few tools look at it. */
const ON_FIRST_USE: ProxyHandler<{ call: Call; request?: Request }> = {
  get(target, key) {
    target.request ??= requestOf(target.call);
    const value = Reflect.get(target.request, key);
    return typeof value === 'function' ? value.bind(target.request) : value;
  },
  getPrototypeOf: () => Request.prototype,
};

export function extraOf(call: Call): CallExtra {
  const { headers } = call;
  return {
    authInfo: authInfoOf(call.principal),
    request: headers && (new Proxy({ call }, ON_FIRST_USE) as unknown as Request),
    requestInfo: headers && { headers },
  };
}
