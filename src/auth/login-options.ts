import { UsageError } from '../protocol/errors.js';
import { type Duration, milliseconds } from '../protocol/units.js';
import { isLoopback } from '../wire/hosts.js';

export const LOGINS = ['browser', 'device', 'client-credentials', 'never'] as const;

/** How to get tokens for a remote server. Stored ones are always used, and refreshed. */
export interface OAuthOptions {
  /** What to do when the server wants a login. Default: `never`, and the call fails with what to run. */
  login?: (typeof LOGINS)[number] | undefined;
  /** A client that is already registered with the issuer. */
  clientId?: string | undefined;
  clientSecret?: string | undefined;
  /** The client's private key as PEM, for `private_key_jwt`. */
  clientKey?: string | undefined;
  /** The HTTPS URL of a client metadata document, for issuers that take one. */
  clientUrl?: string | undefined;
  /** The only issuer to log in with. Default: the first that the server names. */
  issuer?: string | undefined;
  /** Scopes to ask for, between spaces. Default: those that the server names. */
  scope?: string | undefined;
  /** The `resource` parameter; false leaves it out. Default: exactly what the server advertises. */
  resource?: string | false | undefined;
  /** Short for `redirectUrl: 'http://127.0.0.1:PORT/callback'`. */
  callbackPort?: number | undefined;
  /** The loopback URL that the browser returns to. Default: a free port. */
  redirectUrl?: string | undefined;
  /** Binds tokens to a key (RFC 9449). Default: only if the server requires it. */
  dpop?: boolean | undefined;
  /** Keeps this login apart from others to the same server. */
  profile?: string | undefined;
  /** How long a person has to log in. Default: `5m`. */
  timeout?: Duration | undefined;
  /** Logs in and refreshes from a process of its own, which finishes even if this one is killed. */
  detach?: boolean | undefined;
}

export function loginTime({ timeout = '5m' }: OAuthOptions): number {
  // Timers overflow after 24 days.
  return Math.min(milliseconds(timeout, '--login-timeout'), 86_400_000);
}

/** Whether logging in needs a person. */
export function isInteractive({ login }: OAuthOptions): boolean {
  return login === 'browser' || login === 'device';
}

function holds(url: string | undefined, test: (url: URL) => boolean): boolean {
  return url === undefined || (URL.canParse(url) && test(new URL(url)));
}

function problemWith(options: OAuthOptions): string | undefined {
  const { login = 'never', clientId, callbackPort: port = 1, resource } = options;
  const proof = options.clientSecret ?? options.clientKey;
  if (!LOGINS.includes(login)) return `--login must be one of ${LOGINS.join(', ')}`;
  if (proof !== undefined && !clientId) return "A client's secret or key needs --oauth-client-id";
  if (login === 'client-credentials' && !proof) {
    return '--login client-credentials needs --oauth-client-id, with MCP_FERRY_OAUTH_CLIENT_SECRET or --oauth-client-key';
  }
  if (!Number.isInteger(port) || port < 1 || port > 65_535)
    return '--oauth-callback-port takes a number from 1 to 65535';
  if (!holds(options.redirectUrl, (url) => url.protocol === 'http:' && isLoopback(url.hostname))) {
    return '--oauth-redirect-url takes a loopback URL, such as http://localhost:3000/callback';
  }
  if (!holds(options.clientUrl, (url) => url.protocol === 'https:' && url.pathname !== '/')) {
    return '--oauth-client-url takes an https:// URL with a path';
  }
  if (!holds(options.issuer, (url) => url.protocol.startsWith('http'))) return '--oauth-issuer takes a URL';
  return resource === '' ? '--oauth-resource takes a URI, or "none"' : undefined;
}

/** Throws UsageError. */
export function checkOAuth(options: OAuthOptions): void {
  const problem = problemWith(options);
  if (problem) throw new UsageError(problem);
  loginTime(options);
}
