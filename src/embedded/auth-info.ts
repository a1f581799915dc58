/** The official SDK's description of a caller, to and from ours. */
import { hash } from 'node:crypto';
import { LOCAL, type Principal } from '../protocol/service.js';

/** A verified token, as the SDK's `requireBearerAuth` leaves it in `req.auth`. */
export interface AuthInfo {
  token: string;
  clientId: string;
  scopes: string[];
  /** In seconds since the epoch. */
  expiresAt?: number;
  resource?: URL;
  resourceMetadataUrl?: string;
  /** With a `sub` here, and perhaps an `iss`, all of a user's tokens are one principal. */
  extra?: Record<string, unknown>;
}

/** A symbol, so that it survives a middleware's `{ ...principal }` and is never serialized. */
const GIVEN = Symbol('authInfo');

function text(value: unknown): string | undefined {
  return typeof value === 'string' && value !== '' ? value : undefined;
}

/** Undefined unless `given` is an AuthInfo: other packages leave other things in `req.auth`. */
export function principalOf(given: unknown): Principal | undefined {
  const info = given as AuthInfo | undefined;
  if (!info || !text(info.token) || !Array.isArray(info.scopes)) return undefined;
  const { token, scopes, extra: claims, expiresAt } = info;
  // `clientId` names an application, which many users share.
  const id = text(claims?.sub) ? JSON.stringify([claims?.iss, claims?.sub]) : `token:${hash('sha256', token)}`;
  const principal = { id, scopes, claims, token, expiresAt: expiresAt && expiresAt * 1000, [GIVEN]: info };
  return principal;
}

/** Undefined for a caller that was not authenticated. */
export function authInfoOf(principal: Principal): AuthInfo | undefined {
  if (principal === LOCAL || principal.anonymous) return undefined;
  const { id, token = '', claims, expiresAt } = principal;
  const scopes = [...principal.scopes];
  const given = (principal as { [GIVEN]?: AuthInfo })[GIVEN];
  if (given) return { ...given, scopes };
  const info: AuthInfo = { token, clientId: text(claims?.client_id) ?? text(claims?.azp) ?? id, scopes };
  if (expiresAt !== undefined) info.expiresAt = Math.floor(expiresAt / 1000);
  if (claims) info.extra = claims;
  return info;
}
