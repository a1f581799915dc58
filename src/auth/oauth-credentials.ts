/** The tokens for one remote server. A stored, valid one is used with nothing more loaded than this. */
import type { DpopSession } from '@modelcontextprotocol/client';
import { describe, Failure } from '../protocol/errors.js';
import { header } from '../protocol/exchange.js';
import type { Log } from '../protocol/log.js';
import type { HttpHeaders } from '../protocol/service.js';
import type { Credentials } from '../wire/credentials.js';
import { type Challenge, covers, parseChallenge, scopesOf } from './challenge.js';
import type { Home } from './fetch.js';
import { isInteractive, type OAuthOptions } from './login-options.js';
import { fits, type Login, liveTokens, loginPath, readLogins } from './logins.js';
import type { Job, Renewed } from './renew.js';

/** After a login that led nowhere, no other starts for this long: each would open a tab. */
const REST = 30_000;
/** Between tries to refresh a token that still works. */
const RETRY = 5000;
const NONE = {};

function needsLogin(): Failure {
  const message = 'The server wants credentials (HTTP 401). Run "mcp-ferry login" with its URL, or pass --header';
  return new Failure('unauthenticated', message, { status: 502 });
}

export class OAuthCredentials implements Credentials {
  private login: Login | undefined = undefined;
  private bearer: Record<string, string> = NONE;
  private dpop: Promise<DpopSession> | undefined = undefined;
  private renewing: Promise<void> | undefined = undefined;
  /** How the present token was come by, and when. */
  private latest: { by: Renewed['by']; at: number } | undefined = undefined;
  private resting: { failure: Failure; until: number } | undefined = undefined;
  private retryAt = 0;
  private readonly closed = new AbortController();

  /** `home` is asked anew for each renewal, since its headers may change. */
  constructor(
    private readonly home: () => Home,
    private readonly options: OAuthOptions,
    private readonly log: Log,
  ) {
    this.use(this.stored(log));
  }

  headers(method: string, url: URL): Record<string, string> | Promise<Record<string, string>> {
    const tokens = this.login?.tokens;
    if (tokens?.renewAt !== undefined && tokens.renewAt <= Date.now()) {
      const live = liveTokens(this.login);
      const renewable = tokens.refresh !== undefined || this.options.login === 'client-credentials';
      if (!live) return renewable ? this.refresh().then(() => this.present(method, url)) : NONE;
      if (renewable && this.retryAt <= Date.now()) {
        this.retryAt = Date.now() + RETRY;
        this.refresh().catch(() => {});
      }
    }
    return this.present(method, url);
  }

  async challenged(
    status: number,
    headers: HttpHeaders,
    sent: Record<string, string>,
    attempt: number,
  ): Promise<boolean> {
    const challenge = parseChallenge(header(headers, 'www-authenticate'));
    const nonce = header(headers, 'dpop-nonce');
    if (nonce && this.dpop) (await this.dpop).rememberNonce(this.home().url, nonce);
    if (challenge.error === 'use_dpop_nonce' && sent.dpop) return Boolean(nonce);
    const stepUp = challenge.error === 'insufficient_scope';
    if (status === 403 && !stepUp) return false;
    while (this.renewing) await this.renewing;
    const live = liveTokens(this.login);
    if (live && live.access !== sent.authorization?.split(' ')[1]) return true;
    // Asking again for scopes that were asked for and withheld would never end.
    if (stepUp && live && covers(this.login?.scope, challenge.scope)) return false;
    const justGot = attempt > 1 && this.latest && Date.now() - this.latest.at < REST ? this.latest.by : undefined;
    if (justGot === 'login' && !stepUp) {
      const message = 'The server refuses the token that its issuer has just given (HTTP 401); see --oauth-resource';
      throw this.rest(new Failure('unauthenticated', message, { status: 502 }));
    }
    const resting = this.resting && this.resting.until > Date.now() ? this.resting.failure : undefined;
    const options: OAuthOptions = resting ? { ...this.options, login: 'never' } : this.options;
    const refusal = resting ?? (stepUp ? this.needsScope(challenge) : needsLogin());
    if ((options.login ?? 'never') === 'never' && !this.stored()?.tokens) {
      if (stepUp) return false;
      throw refusal;
    }
    await this.renew({ options, challenge, anew: stepUp || justGot === 'refresh' }, refusal);
    return true;
  }

  /** A refresh that has been sent is waited for, since its answer holds the only copy of the next token. */
  async close(): Promise<void> {
    this.closed.abort(new Failure('cancelled', 'Closed'));
    await this.renewing?.catch(() => {});
  }

  private stored(log?: Log): Login | undefined {
    if (this.options.login === 'client-credentials') return undefined;
    return readLogins(loginPath(this.home(), this.options), log).logins.find((login) => fits(login, this.options));
  }

  private use(login: Login | undefined): void {
    const key = login?.tokens?.bound ? login.dpopKey : undefined;
    if (!key) this.dpop = undefined;
    else if (!this.dpop || key.x !== this.login?.dpopKey?.x) {
      this.dpop = import('./dpop.js').then(({ dpopSession }) => dpopSession(key));
      // A damaged key leaves its token of no use, as if there were none.
      this.dpop.catch(() => this.use(undefined));
    }
    this.login = login;
    this.bearer = login?.tokens ? { authorization: `Bearer ${login.tokens.access}` } : NONE;
  }

  private present(method: string, url: URL): Record<string, string> | Promise<Record<string, string>> {
    if (!this.dpop) return this.bearer;
    const accessToken = this.login?.tokens?.access;
    return this.dpop.then(
      async (session) => ({
        authorization: `DPoP ${accessToken}`,
        dpop: await session.buildProof({ htm: method, htu: url, accessToken }),
      }),
      () => NONE,
    );
  }

  private refresh(): Promise<void> {
    return this.renewing ?? this.renew({ options: this.options, challenge: undefined, anew: false });
  }

  /** Belongs to no one request, so a client that stops waiting does not stop it. Rejects with `refusal` if it gets no token. */
  private renew(wish: Omit<Job, 'home' | 'stale'>, refusal?: Failure): Promise<void> {
    const job = { ...wish, home: this.home(), stale: this.login };
    const work = async (): Promise<void> => {
      const renew = job.options.detach
        ? (await import('./detached.js')).renewDetached
        : (await import('./renew.js')).renew;
      const { login, by } = await renew(job, this.log, this.closed.signal).catch((error) => {
        const failure = Failure.from(error).undelivered();
        if (!this.closed.signal.aborted) this.log.warn(describe(failure));
        throw failure.kind === 'unauthenticated' && job.challenge ? this.rest(failure) : failure;
      });
      // A token that only lacks a scope still serves other calls.
      if (login || job.challenge?.error !== 'insufficient_scope') this.use(login);
      if (login) this.latest = { by, at: Date.now() };
      else if (refusal) throw refusal;
    };
    this.renewing = work().finally(() => {
      this.renewing = undefined;
    });
    return this.renewing;
  }

  private rest(failure: Failure): Failure {
    if (isInteractive(this.options)) this.resting = { failure, until: Date.now() + REST };
    return failure;
  }

  private needsScope({ scope }: Challenge): Failure {
    const scopes = scopesOf(scope).join(' ').slice(0, 200);
    return new Failure('forbidden', `The server wants the scope "${scopes}". Run "mcp-ferry login" with --oauth-scope`);
  }
}
