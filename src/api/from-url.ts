import type { Home } from '../auth/fetch.js';
import { HeaderCredentials } from '../auth/header-credentials.js';
import type { HeaderSources } from '../auth/header-sources.js';
import { checkOAuth, type OAuthOptions } from '../auth/login-options.js';
import { OAuthCredentials } from '../auth/oauth-credentials.js';
import { Bridge } from '../eras/bridge.js';
import { type Address, PLAIN_HTTP, parseAddress } from '../outbound/address.js';
import type { ClientTls } from '../outbound/agent.js';
import { HttpClient } from '../outbound/http-client.js';
import { remoteConnector } from '../outbound/remote.js';
import { UsageError } from '../protocol/errors.js';
import type { Log } from '../protocol/log.js';
import type { Source } from '../protocol/service.js';
import type { Credentials } from '../wire/credentials.js';
import { bridgeOptions, type PoolOptions } from './pool-options.js';

export interface UrlOptions extends PoolOptions, HeaderSources {
  /** Sent with every request to the server's origin. A caller's own `Authorization` never is. */
  headers?: Readonly<Record<string, string>> | undefined;
  /** A private authority, or a client certificate. */
  tls?: ClientTls | undefined;
  /** Lets credentials travel over plain HTTP beyond loopback. */
  allowHttp?: boolean | undefined;
  /** By default, stored tokens are used and refreshed, and no login is started. False uses none. */
  oauth?: OAuthOptions | false | undefined;
}

/** The server, as OAuth's own requests see it. They never carry a configured `Authorization`. */
export function homeOf(address: Address, options: UrlOptions, more?: Record<string, string>): Home {
  const { authorization: _, ...headers } = { ...address.headers, ...more };
  const { tls, allowHttp } = options;
  return { url: address.url.href, socketPath: address.socketPath, headers, tls, allowHttp };
}

/** What authorizes requests to `address`, beside its fixed headers. A fixed `Authorization` turns OAuth off. */
export function credentialsFor(address: Address, options: UrlOptions, log: Log): Credentials | undefined {
  const { oauth: wanted = {}, headersFile, headersCommand } = options;
  let helped: HeaderCredentials | undefined;
  const home = (): Home => homeOf(address, options, helped?.current);
  const oauth = wanted && !address.headers.authorization ? new OAuthCredentials(home, wanted, log) : undefined;
  if (headersFile || headersCommand) helped = new HeaderCredentials(options, oauth, log);
  return helped ?? oauth;
}

/**
 * A remote server on Streamable HTTP of any revision, or on HTTP+SSE. `unix:///path/to.sock#/mcp` names a socket.
 * `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` are honoured.
 */
export function fromUrl(url: string | URL, options: UrlOptions = {}): Source {
  const address = parseAddress(url, options.headers ?? {}, options.allowHttp ?? false);
  if (options.oauth) checkOAuth(options.oauth);
  if (!address.confidential && (options.headersFile || options.headersCommand)) throw new UsageError(PLAIN_HTTP);
  const settings = bridgeOptions(options);
  return {
    open(context) {
      const client = new HttpClient(address, options.tls, credentialsFor(address, options, context.log));
      return new Bridge(remoteConnector(client, context), context, settings);
    },
  };
}
