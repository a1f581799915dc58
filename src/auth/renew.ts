/** From a refusal or an old token to a token that should work. Loaded only when there is one to get. */
import { Failure } from '../protocol/errors.js';
import type { Log } from '../protocol/log.js';
import { type Challenge, covers, scopesOf } from './challenge.js';
import { type IssuerMetadata, isIssuer, isResourceOf, issuerMetadata, resourceMetadata } from './discovery.js';
import { newDpopKey } from './dpop.js';
import { type Fetch, fetchFrom, type Home, trusted } from './fetch.js';
import { GRANTS } from './grants.js';
import { type Keeper, withLogins } from './login-lock.js';
import { isInteractive, loginTime, type OAuthOptions } from './login-options.js';
import { fits, type Grant, type Login, liveTokens, loginPath } from './logins.js';
import { postAsClient, Refused, requestTokens } from './token-endpoint.js';

/** With no person to wait for: another process's refresh, and then our own. */
const UNATTENDED_TIME = 60_000;
const OFFLINE = 'offline_access';

/** What is wanted. It is plain data, so that another process can be given it. */
export interface Job {
  readonly home: Home;
  readonly options: OAuthOptions;
  /** The login whose access token will not do. */
  readonly stale: Login | undefined;
  /** The server's refusal. Without one, the token is only old, and no login is started. */
  readonly challenge: Challenge | undefined;
  /** A refresh will not do either. */
  readonly anew: boolean;
  /** The server has not refused anything. */
  readonly unasked?: boolean;
}

export interface Renewed {
  /** Without tokens, it takes a login that was not allowed. */
  readonly login: Login | undefined;
  readonly by: 'another process' | 'refresh' | 'login' | undefined;
}

/** The endpoints that revision 2025-03-26 gives a server with no metadata at all. */
function defaultMetadata({ origin }: URL): IssuerMetadata {
  return {
    issuer: origin,
    authorization_endpoint: `${origin}/authorize`,
    token_endpoint: `${origin}/token`,
    registration_endpoint: `${origin}/register`,
    response_types_supported: ['code'],
    code_challenge_methods_supported: ['S256'],
  };
}

/** Whom to ask, and for what. `known` is preferred among the server's issuers. */
async function discover(job: Job, fetch: Fetch, known: string | undefined): Promise<Omit<Grant, 'client'>> {
  const { home, options, challenge } = job;
  const server = new URL(home.url);
  const described = await resourceMetadata(fetch, server, challenge?.metadataUrl);
  if (described && typeof options.resource !== 'string' && !isResourceOf(described.resource, server)) {
    const message = "The server's metadata is for another resource; if that is right, name it with --oauth-resource";
    throw new Failure('unavailable', message, { cause: described.resource.slice(0, 200) });
  }
  const named = [described?.authorization_servers ?? []].flat().map(String);
  const preferred = named.find((name) => isIssuer(options.issuer ?? known ?? '', name));
  if (options.issuer && named.length > 0 && !preferred && !named.some((name) => `${name}/` === options.issuer)) {
    throw new Failure('unavailable', 'The server does not name the issuer of --oauth-issuer', { cause: named[0] });
  }
  const issuer = preferred ?? options.issuer ?? named[0];
  if (issuer) trusted(issuer, home);
  const found = await issuerMetadata(fetch, issuer ?? `${server.origin}/`);
  if (!found && !issuer && job.unasked)
    throw new Failure('unavailable', 'The server asks for no login, and offers none');
  const metadata = found ?? (issuer ? undefined : defaultMetadata(server));
  if (typeof metadata?.token_endpoint !== 'string') {
    throw new Failure('unavailable', "The server's issuer publishes no usable metadata", { cause: issuer });
  }
  const offered = [described?.scopes_supported ?? []].flat().join(' ');
  const stepUp = challenge?.error === 'insufficient_scope' ? challenge.scope : undefined;
  const bound = options.dpop ?? (challenge?.dpopOnly || described?.dpop_bound_access_tokens_required);
  return {
    metadata,
    resource: options.resource === false ? undefined : (options.resource ?? described?.resource),
    scope: scopesOf(options.scope ?? challenge?.scope ?? offered, stepUp).join(' '),
    dpopKey: bound ? newDpopKey() : undefined,
  };
}

/** Only the issuer's own word discards tokens. What is left of the login serves the next one. */
async function refresh(login: Login, job: Job, fetch: Fetch, keeper: Keeper): Promise<Login> {
  const { options } = job;
  const machine = options.login === 'client-credentials';
  const fields = machine
    ? { grant_type: 'client_credentials', scope: login.scope }
    : { grant_type: 'refresh_token', refresh_token: login.tokens?.refresh };
  const tokens = await requestTokens(fetch, login, options, fields).catch((error) => {
    if (!(error instanceof Refused) || machine || error.error === 'temporarily_unavailable') throw error;
    // A preset client's secret is the user's to correct, and the tokens will work again then.
    if (error.error === 'invalid_client' && login.client.source === 'preset') throw error;
    return error;
  });
  const renewed = { ...login, tokens: tokens instanceof Refused ? undefined : tokens };
  // Any other refusal leads to a login too, but may be a firewall's, so the stored tokens stay until it succeeds.
  if (!(tokens instanceof Refused) || tokens.error === 'invalid_grant') await keeper.save(renewed);
  else if (tokens.error === 'invalid_client') await keeper.remove(login);
  return renewed;
}

async function renewIn(keeper: Keeper, job: Job, log: Log, signal: AbortSignal): Promise<Renewed> {
  const { home, options, challenge, stale } = job;
  const fetch = fetchFrom(home, signal);
  const latest = keeper.logins.find((login) => fits(login, options));
  const replaced = liveTokens(latest) && latest?.tokens?.access !== stale?.tokens?.access;
  if (replaced && (challenge?.error !== 'insufficient_scope' || covers(latest?.scope, challenge.scope))) {
    return { login: latest, by: 'another process' };
  }
  const found = challenge && (await discover(job, fetch, latest?.metadata.issuer));
  const issuer = (found ?? latest)?.metadata.issuer;
  const mine = (): Login | undefined =>
    keeper.logins.find((one) => one.metadata.issuer === issuer && fits(one, options));
  const earlier = mine();
  if (!earlier && latest?.client.source === 'preset' && options.clientId && !options.issuer) {
    const message = 'The server now names another issuer than the client is registered with; see --oauth-issuer';
    throw new Failure('unauthenticated', message, { status: 502, cause: issuer });
  }
  if (earlier && !job.anew && (earlier.tokens?.refresh || (!challenge && options.login === 'client-credentials'))) {
    const login = await refresh(earlier, job, fetch, keeper);
    if (login.tokens) return { login, by: 'refresh' };
  }
  const { login: way = 'never' } = options;
  if (!found || way === 'never') return { login: undefined, by: undefined };

  const offline = way !== 'client-credentials' && found.scope && found.metadata.scopes_supported?.includes(OFFLINE);
  const scope = scopesOf(earlier?.scope, found.scope, offline ? OFFLINE : undefined).join(' ') || undefined;
  const kept = mine();
  // A registration may be limited to the scopes that it named.
  const registered = kept?.client.source === 'registered' && covers(kept.scope, scope) ? kept.client : undefined;
  const prompt = async (text: string): Promise<void> => {
    log.warn(text);
    await keeper.announce(text);
  };
  try {
    const login = await GRANTS[way]({
      home,
      options,
      fetch,
      log,
      signal,
      registered,
      prompt,
      wanted: { ...found, scope },
    });
    await keeper.save(login);
    return { login, by: 'login' };
  } catch (error) {
    // An issuer that has forgotten a client tells only the browser, so the next login registers again.
    const client = { ...(kept?.client as Login['client']), redirectUrl: undefined };
    await (kept && registered ? keeper.save({ ...kept, client }) : keeper.announce(undefined));
    throw error;
  }
}

/** A client's own tokens are had for the asking, so they are neither stored nor locked. */
function inMemory(login: Login | undefined): Keeper {
  const nothing = async (): Promise<void> => {};
  return { logins: login ? [login] : [], save: nothing, remove: nothing, announce: nothing };
}

/** Runs `work` until `stop`, or for as long as the options allow. */
async function bounded<T>(
  options: OAuthOptions,
  stop: AbortSignal | undefined,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const time = isInteractive(options) ? loginTime(options) : UNATTENDED_TIME;
  const controller = new AbortController();
  const late = new Failure('unauthenticated', `No login was completed within ${time / 1000} s`, { status: 502 });
  const timer = setTimeout(() => controller.abort(late), time);
  try {
    return await work(stop ? AbortSignal.any([controller.signal, stop]) : controller.signal);
  } finally {
    clearTimeout(timer);
  }
}

/** Rejects with a Failure, or with the reason of `stop`. */
export function renew(job: Job, log: Log, stop?: AbortSignal): Promise<Renewed> {
  const { home, options } = job;
  return bounded(options, stop, (signal) => {
    const work = (keeper: Keeper): Promise<Renewed> => renewIn(keeper, job, log, signal);
    if (options.login === 'client-credentials') return work(inMemory(job.stale));
    return withLogins(loginPath(home, options), log, signal, work);
  });
}

/** Deletes a server's logins, and asks their issuers to revoke them (RFC 7009). Says whether there were any. */
export function forget(home: Home, options: OAuthOptions, log: Log): Promise<boolean> {
  return bounded(options, undefined, (signal) =>
    withLogins(loginPath(home, options), log, signal, async (keeper) => {
      const { logins } = keeper;
      for (const login of logins) await keeper.remove(login);
      await keeper.announce(undefined);
      for (const login of logins) {
        const { metadata, tokens } = login;
        if (!tokens || !metadata.revocation_endpoint) continue;
        const own = login.client.client_id === options.clientId ? options : {};
        await postAsClient(fetchFrom(home, signal), login, own, metadata.revocation_endpoint, {
          token: tokens.refresh ?? tokens.access,
        }).catch((error) => log.warn(`The tokens are deleted here, but were not revoked. ${error.message}`));
      }
      return logins.length > 0;
    }),
  );
}
