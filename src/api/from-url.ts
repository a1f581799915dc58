import { Bridge } from '../eras/bridge.js';
import { parseAddress } from '../outbound/address.js';
import type { ClientTls } from '../outbound/agent.js';
import { HttpClient } from '../outbound/http-client.js';
import { remoteConnector } from '../outbound/remote.js';
import type { Source } from '../protocol/service.js';
import { bridgeOptions, type PoolOptions } from './pool-options.js';

export interface UrlOptions extends PoolOptions {
  /** Sent with every request to the server's origin. A caller's own `Authorization` never is. */
  headers?: Readonly<Record<string, string>> | undefined;
  /** A private authority, or a client certificate. */
  tls?: ClientTls | undefined;
  /** Lets credentials travel over plain HTTP beyond loopback. */
  allowHttp?: boolean | undefined;
}

/**
 * A remote server on Streamable HTTP of any revision, or on HTTP+SSE. `unix:///path/to.sock#/mcp` names a socket.
 * `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` are honoured.
 */
export function fromUrl(url: string | URL, options: UrlOptions = {}): Source {
  const address = parseAddress(url, options.headers ?? {}, options.allowHttp ?? false);
  const settings = bridgeOptions(options);
  return {
    open(context) {
      const client = new HttpClient(address, options.tls, undefined);
      return new Bridge(remoteConnector(client, context), context, settings);
    },
  };
}
