/** Stored logins: one file for each server, with one entry for each issuer and client. */
import { hash, type JsonWebKey } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type { Log } from '../protocol/log.js';
import { stateFolder } from '../stores/files.js';
import { isToken } from './challenge.js';
import type { IssuerMetadata } from './discovery.js';
import type { Home } from './fetch.js';
import type { OAuthOptions } from './login-options.js';

export const LOGINS_VERSION = 1;

/** Who we are to an issuer. */
export interface Client {
  readonly client_id: string;
  readonly client_secret?: string | undefined;
  readonly token_endpoint_auth_method?: string | undefined;
  /** Preset by the user, named by a metadata document, or registered by us. */
  readonly source: 'preset' | 'document' | 'registered';
  readonly redirectUrl?: string | undefined;
}

export interface Tokens {
  readonly access: string;
  readonly refresh?: string | undefined;
  /** These two are in milliseconds since the epoch, and absent if the issuer gave no lifetime. */
  readonly renewAt?: number | undefined;
  readonly expiresAt?: number | undefined;
  /** Whether the access token is bound to the login's `dpopKey`. */
  readonly bound?: boolean | undefined;
}

/** All that a token request needs. */
export interface Grant {
  readonly metadata: IssuerMetadata;
  readonly client: Client;
  readonly resource?: string | undefined;
  /** What was asked for, which a later login asks for again. */
  readonly scope?: string | undefined;
  readonly dpopKey?: JsonWebKey | undefined;
}

export interface Login extends Grant {
  /** Absent once the issuer has withdrawn them. */
  readonly tokens?: Tokens | undefined;
}

export interface LoginFile {
  /** The latest first. */
  readonly logins: readonly Login[];
  /** What the person at a login that is under way was told to do. */
  readonly prompt?: string | undefined;
}

/** The name is a digest, since a URL may hold a secret. */
export function loginPath({ url, socketPath }: Home, { profile }: OAuthOptions): string {
  const { origin, pathname, search } = new URL(url);
  const key = JSON.stringify([origin + pathname.replace(/\/$/, '') + search, socketPath, profile]);
  return stateFolder('logins', `${hash('sha256', key).slice(0, 32)}.json`);
}

function isLogin(login: Partial<Login> | null): boolean {
  const texts = [
    login?.metadata?.issuer,
    login?.metadata?.token_endpoint,
    login?.client?.client_id,
    login?.scope ?? '',
  ];
  return texts.every((text) => typeof text === 'string') && (!login?.tokens || isToken(login.tokens.access));
}

/** A file that cannot be used counts as empty, with a warning. It is read at once: a host is waiting for the start. */
export function readLogins(path: string, log?: Log): LoginFile {
  let reason = 'it is damaged';
  try {
    const file = JSON.parse(new TextDecoder().decode(readFileSync(path)));
    if (file.version === LOGINS_VERSION && file.logins.every(isLogin)) return file;
    if (file.version > LOGINS_VERSION) reason = 'a newer mcp-ferry wrote it';
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === 'ENOENT' || code === 'ENOTDIR') return { logins: [] };
    reason = code ?? reason;
  }
  log?.warn(`The stored login ${path} cannot be used (${reason}); a new login replaces it`);
  return { logins: [] };
}

/** Whether a login is one that these options could have made. */
export function fits({ client, metadata, resource }: Login, options: OAuthOptions): boolean {
  return (
    (options.clientId === undefined || options.clientId === client.client_id) &&
    (options.issuer === undefined || [metadata.issuer, `${metadata.issuer}/`].includes(options.issuer)) &&
    (options.resource === undefined || options.resource === (resource ?? false))
  );
}

/** The tokens, if they have not expired. */
export function liveTokens(login: Login | undefined): Tokens | undefined {
  return (login?.tokens?.expiresAt ?? Infinity) > Date.now() ? login?.tokens : undefined;
}
