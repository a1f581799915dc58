/** The well-known documents: a server's (RFC 9728) and an issuer's (RFC 8414, OpenID Connect Discovery). */
import type { AuthorizationServerMetadata } from '@modelcontextprotocol/client';
import { Failure } from '../protocol/errors.js';
import { resourceMetadataUrl } from './challenge.js';
import { type Fetch, fieldsOf, isPassing } from './fetch.js';

const MAX_REDIRECTS = 5;

export type IssuerMetadata = AuthorizationServerMetadata & {
  readonly jwks_uri?: string;
  readonly introspection_endpoint?: string;
  readonly revocation_endpoint?: string;
  readonly device_authorization_endpoint?: string;
};

export interface ResourceMetadata {
  readonly resource: string;
  readonly authorization_servers?: string[];
  readonly scopes_supported?: string[];
  readonly dpop_bound_access_tokens_required?: boolean;
}

/** A document vouches for the origin that serves it, so a redirect may not leave that origin. */
async function getWithinOrigin(fetch: Fetch, first: string): Promise<Response> {
  for (let url = new URL(first), hops = 0; ; hops++) {
    const response = await fetch(url);
    const location = response.headers.get('location');
    const next = location && URL.canParse(location, url.href) ? new URL(location, url) : undefined;
    if (response.ok || next?.origin !== url.origin || hops === MAX_REDIRECTS) return response;
    url = next;
  }
}

/** The first document that has text under `key`. Rejects if there is none and a place was only out of order. */
async function firstDocument<T>(fetch: Fetch, urls: readonly string[], key: string): Promise<T | undefined> {
  let trouble: Failure | undefined;
  for (const url of new Set(urls)) {
    const response = await getWithinOrigin(fetch, url);
    const fields = response.ok ? await fieldsOf(response) : {};
    if (typeof fields[key] === 'string') {
      const lists = Object.entries(fields).filter(([name]) => /(?:[sd]_supported|_servers)$/.test(name));
      // A list that is no list counts as absent.
      for (const [name, value] of lists) if (!Array.isArray(value) && typeof value !== 'boolean') delete fields[name];
      return fields as T;
    }
    if (isPassing(response.status)) {
      trouble = new Failure('unavailable', `${new URL(url).host} answered HTTP ${response.status} for its metadata`);
    }
  }
  if (trouble) throw trouble;
  return undefined;
}

function pathOf(url: URL): string {
  return url.pathname.replace(/\/$/, '');
}

/** `named` is where the server's challenge said to look. Undefined if the server has none. */
export async function resourceMetadata(
  fetch: Fetch,
  server: URL,
  named: string | undefined,
): Promise<ResourceMetadata | undefined> {
  const usual = [resourceMetadataUrl(server) + server.search, resourceMetadataUrl(new URL('/', server))];
  return firstDocument(fetch, named && URL.canParse(named) ? [named] : usual, 'resource');
}

/** Whether a token for `resource` is one for `server`. A server that could name any other would be sent its tokens. */
export function isResourceOf(resource: string, server: URL): boolean {
  const url = URL.canParse(resource) ? new URL(resource) : undefined;
  return url?.origin === server.origin && `${pathOf(server)}/`.startsWith(`${pathOf(url)}/`);
}

/** Undefined if the issuer has none. Rejects with a Failure if it is some other issuer's. */
export async function issuerMetadata(fetch: Fetch, issuer: string): Promise<IssuerMetadata | undefined> {
  const url = new URL(issuer);
  const urls = [
    `${url.origin}/.well-known/oauth-authorization-server${pathOf(url)}`,
    `${url.origin}/.well-known/openid-configuration${pathOf(url)}`,
    `${url.origin}${pathOf(url)}/.well-known/openid-configuration`,
  ];
  const metadata = await firstDocument<IssuerMetadata>(fetch, urls, 'issuer');
  if (!metadata || isIssuer(metadata.issuer, issuer)) return metadata;
  const claimed = JSON.stringify(metadata.issuer.slice(0, 200));
  throw new Failure('unavailable', `The metadata of the issuer "${issuer}" names another issuer, ${claimed}`);
}

/** Exact, but for the slash that a URL library adds to a bare origin. */
export function isIssuer(claimed: string, expected: string): boolean {
  return claimed === expected || `${claimed}/` === expected;
}
