/** An issuer's metadata and signing keys, as a resource server keeps them. */
import { setTimeout as sleep } from 'node:timers/promises';
import { createLocalJWKSet, errors, type JSONWebKeySet, type JWTVerifyGetKey } from 'jose';
import { settles } from '../protocol/cancel.js';
import { describe } from '../protocol/errors.js';
import type { Log } from '../protocol/log.js';
import { type IssuerMetadata, issuerMetadata } from './discovery.js';
import { type Fetch, fieldsOf } from './fetch.js';

/** The least time between two visits to the issuer, however many unknown keys callers name. */
const PAUSE = 1000;
/** Keys this old are fetched again, so that a withdrawn one stops working. They still serve while the issuer is down. */
const MAX_AGE = 300_000;
const STALE_WAIT = 2000;

export interface Published {
  readonly metadata: IssuerMetadata;
  readonly keys: JWTVerifyGetKey | undefined;
}

/** jose's own remote set drops its keys when they are old and the issuer is down, and refuses a new key for a while. */
export class IssuerKeys {
  private known: Published | undefined = undefined;
  private loading: Promise<Published> | undefined = undefined;
  private triedAt = -Infinity;
  private trouble: string | undefined = undefined;

  constructor(
    private readonly issuer: string,
    private readonly fetch: Fetch,
    private readonly log: Log,
  ) {}

  /** Rejects if the issuer has never been reached. */
  async published(): Promise<Published> {
    if (!this.known) return this.reload();
    if (performance.now() - this.triedAt > MAX_AGE) await settles(this.reload(), STALE_WAIT);
    return this.known;
  }

  /** For `jwtVerify`. An unknown key may be a new one, so only the issuer can rule it out. */
  readonly find: JWTVerifyGetKey = async (header, token) => {
    const among = ({ keys }: Published): ReturnType<JWTVerifyGetKey> => {
      if (!keys) throw new errors.JWKSNoMatchingKey();
      return keys(header, token);
    };
    const published = await this.published();
    try {
      return await among(published);
    } catch (error) {
      if (!(error instanceof errors.JWKSNoMatchingKey)) throw error;
      return among(await this.reload());
    }
  };

  private reload(): Promise<Published> {
    this.loading ??= this.load().finally(() => {
      this.loading = undefined;
    });
    return this.loading;
  }

  private async load(): Promise<Published> {
    await sleep(Math.max(0, this.triedAt + PAUSE - performance.now()));
    try {
      const metadata = await issuerMetadata(this.fetch, this.issuer);
      if (!metadata) throw new Error('It publishes no metadata');
      const response = metadata.jwks_uri === undefined ? undefined : await this.fetch(metadata.jwks_uri);
      if (response && !response.ok) throw new Error(`It answered HTTP ${response.status} for its keys`);
      const keys = response && createLocalJWKSet((await fieldsOf(response)) as unknown as JSONWebKeySet);
      this.known = { metadata, keys };
      this.trouble = undefined;
      return this.known;
    } catch (cause) {
      const error = new IssuerDown(`The issuer ${this.issuer} cannot be used`, { cause });
      if (this.trouble !== describe(error)) this.log.warn(describe(error));
      this.trouble = describe(error);
      throw error;
    } finally {
      this.triedAt = performance.now();
    }
  }
}

/** Says nothing of the token. */
export class IssuerDown extends Error {}
