/** Verifies one issuer's access tokens: JWTs by its keys, and others by asking it (RFC 7662). */
import { errors, type JWTPayload, type JWTVerifyOptions, jwtVerify } from 'jose';
import { LRUCache } from 'lru-cache';
import type { Log } from '../protocol/log.js';
import type { Principal } from '../protocol/service.js';
import type { IssuerOptions } from './caller-options.js';
import { scopesOf } from './challenge.js';
import { basicAuthorization, type Fetch, fetchFrom, fieldsOf, postForm } from './fetch.js';
import { IssuerDown, IssuerKeys } from './issuer-keys.js';

const REQUEST_TIME = 5000;
/** How long a verdict stands. It bounds the life of a token whose key was withdrawn, or that was revoked. */
const SIGNED_FOR = 300_000;
const INTROSPECTED_FOR = 30_000;
const CACHE = { max: 20_000, maxSize: 32 * 2 ** 20 };
const MAX_PENDING = 1024;
/** For an issuer whose clock is ahead. Expiry gets no such grace. */
const CLOCK_SKEW = 60;
const JWT = /^eyJ[\w-]+\.[\w-]+\.[\w-]*$/;
/** A token's last characters, which in a JWT are signature. Hashing a whole one costs as much as the rest of a hit. */
const KEY_LENGTH = 40;

interface Verdict {
  readonly principal: Principal;
  readonly until: number;
}

function words(claim: unknown): string {
  return [claim ?? []].flat().join(' ');
}

export class IssuerVerifier {
  private readonly fetch: Fetch;
  private readonly keys: IssuerKeys;
  private readonly verdicts = new LRUCache<string, Verdict>(CACHE);
  private readonly pending = new Map<string, Promise<Principal | undefined>>();
  private warnedAt = 0;

  constructor(
    issuer: string,
    private readonly options: IssuerOptions & { algorithms: readonly string[] },
    private readonly log: Log,
  ) {
    this.fetch = fetchFrom({ url: issuer, tls: { ca: options.issuerCa } }, undefined, REQUEST_TIME);
    this.keys = new IssuerKeys(issuer, this.fetch, log);
    // So that a wrong issuer shows in the log at once.
    this.keys.published().catch(() => {});
  }

  /** A token that was seen lately takes no promise. Its audience and expiry are the gate's to check. */
  verify(token: string): Principal | Promise<Principal | undefined> {
    const verdict = this.verdicts.get(token.slice(-KEY_LENGTH));
    if (verdict && verdict.principal.token === token && verdict.until > Date.now()) return verdict.principal;
    if (this.pending.size >= MAX_PENDING) throw new IssuerDown('Too many tokens are waiting to be verified');
    const pending = this.pending.get(token) ?? this.decide(token).finally(() => this.pending.delete(token));
    this.pending.set(token, pending);
    return pending;
  }

  private async decide(token: string): Promise<Principal | undefined> {
    const { metadata, keys } = await this.keys.published();
    const signed = !this.options.introspection || (keys !== undefined && JWT.test(token));
    const claims = await (signed
      ? this.readJwt(token, metadata.issuer)
      : this.introspect(token, metadata.introspection_endpoint));
    if (!claims) return undefined;
    const subject = claims.sub ?? claims.client_id;
    // A token that is bound to a key is not a bearer token, and we check no proofs.
    if (typeof subject !== 'string' || !subject || claims.cnf) return undefined;
    if ((claims.iss ?? metadata.issuer) !== metadata.issuer) return undefined;
    const principal: Principal = {
      id: `${metadata.issuer}${claims.sub === undefined ? '?' : '#'}${subject}`,
      scopes: scopesOf(words(claims.scope), words(claims.scp)),
      claims,
      token,
      expiresAt: typeof claims.exp === 'number' ? claims.exp * 1000 : undefined,
    };
    const until = Date.now() + (signed ? SIGNED_FOR : INTROSPECTED_FOR);
    const size = token.length + JSON.stringify(claims).length;
    this.verdicts.set(token.slice(-KEY_LENGTH), { principal, until }, { size });
    return principal;
  }

  private async readJwt(token: string, issuer: string): Promise<JWTPayload | undefined> {
    const algorithms = [...this.options.algorithms];
    const checks: JWTVerifyOptions = { issuer, algorithms, requiredClaims: ['exp'], clockTolerance: CLOCK_SKEW };
    try {
      return (await jwtVerify(token, this.keys.find, checks)).payload;
    } catch (error) {
      if (error instanceof IssuerDown) throw error;
      // A token with no key id, from an issuer with several keys.
      for await (const key of error instanceof errors.JWKSMultipleMatchingKeys ? error : []) {
        const verified = await jwtVerify(token, key, checks).catch(() => undefined);
        if (verified) return verified.payload;
      }
      this.log.debug('A token was refused', { reason: (error as errors.JOSEError).code });
      return undefined;
    }
  }

  private async introspect(token: string, advertised: string | undefined): Promise<JWTPayload | undefined> {
    const { clientId = '', clientSecret = '', url = advertised } = this.options.introspection ?? {};
    try {
      if (!url) throw new Error('The issuer names no introspection endpoint');
      const headers = new Headers({ authorization: basicAuthorization(clientId, clientSecret) });
      const form = new URLSearchParams({ token, token_type_hint: 'access_token' });
      const response = await postForm(this.fetch, url, form, headers);
      const claims = await fieldsOf(response);
      if (!response.ok || typeof claims.active !== 'boolean') throw new Error(`It answered HTTP ${response.status}`);
      return claims.active && !/refresh/i.test(words(claims.token_type ?? claims.token_use)) ? claims : undefined;
    } catch (error) {
      if (Date.now() - this.warnedAt > INTROSPECTED_FOR) {
        this.warnedAt = Date.now();
        this.log.warn(`Tokens cannot be introspected: ${(error as Error).message}`);
      }
      throw error;
    }
  }
}
