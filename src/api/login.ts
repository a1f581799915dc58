import { parseChallenge } from '../auth/challenge.js';
import { checkOAuth, type OAuthOptions } from '../auth/login-options.js';
import { fits, loginPath, readLogins } from '../auth/logins.js';
import { Json } from '../json/json.js';
import { PLAIN_HTTP, parseAddress } from '../outbound/address.js';
import { POST_HEADERS } from '../outbound/http-link.js';
import { UsageError } from '../protocol/errors.js';
import { FERRY } from '../protocol/identity.js';
import type { Log } from '../protocol/log.js';
import { encode, newRequest } from '../protocol/message.js';
import { modernMeta } from '../protocol/meta.js';
import { standardHeaders } from '../wire/mirrored.js';
import { homeOf, type UrlOptions } from './from-url.js';
import { stderrLog } from './stderr-log.js';

export interface LoginOptions extends Omit<UrlOptions, 'oauth'> {
  /** Here, `login` defaults to `browser`. */
  oauth?: OAuthOptions | undefined;
  /** Is told where to log in. Default: `stderrLog()`. */
  log?: Log | undefined;
  signal?: AbortSignal | undefined;
}

/** Logs in to a remote server anew, and stores the tokens for every later `fromUrl`. Rejects with a Failure. */
export async function login(url: string | URL, given: LoginOptions = {}): Promise<void> {
  const { log = stderrLog(), signal = new AbortController().signal } = given;
  const options: OAuthOptions = { ...given.oauth, login: given.oauth?.login ?? 'browser' };
  checkOAuth(options);
  if (options.login === 'never') throw new UsageError('A login cannot be made with --login never');
  const address = parseAddress(url, given.headers ?? {}, given.allowHttp ?? false);
  if (!address.confidential) throw new UsageError(PLAIN_HTTP);
  const [{ renew }, { fetchFrom }, { readHeaders }] = await Promise.all([
    import('../auth/renew.js'),
    import('../auth/fetch.js'),
    import('../auth/header-sources.js'),
  ]);
  const home = homeOf(address, given, await readHeaders(given, signal));
  const stale = readLogins(loginPath(home, options), log).logins.find((one) => fits(one, options));
  // The refusal says where the metadata is, and which scopes to ask for.
  const request = newRequest('server/discover', Json.object({ _meta: modernMeta(Json.EMPTY, FERRY) }));
  const headers = { ...POST_HEADERS, ...standardHeaders(request) };
  const refusal = await fetchFrom(home, signal)(home.url, { method: 'POST', headers, body: encode(request) });
  const challenge = parseChallenge(refusal.headers.get('www-authenticate') ?? '');
  await renew({ home, options, stale, challenge, anew: true, unasked: refusal.status !== 401 }, log, signal);
}

/** Deletes the stored logins to a server, and has their tokens revoked. Says whether there were any. */
export async function logout(url: string | URL, given: LoginOptions = {}): Promise<boolean> {
  const { forget } = await import('../auth/renew.js');
  const address = parseAddress(url, given.headers ?? {}, given.allowHttp ?? false);
  return forget(homeOf(address, given), given.oauth ?? {}, given.log ?? stderrLog());
}
