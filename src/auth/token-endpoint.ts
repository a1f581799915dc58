/** Requests in which the client proves who it is. */
import { createPrivateKey, type KeyObject } from 'node:crypto';
import {
  type AddClientAuthentication,
  createPrivateKeyJwtAuth,
  fetchToken,
  type OAuthClientProvider,
  OAuthError,
  selectClientAuthMethod,
} from '@modelcontextprotocol/client';
import { Failure } from '../protocol/errors.js';
import { isToken } from './challenge.js';
import { dpopSession } from './dpop.js';
import { basicAuthorization, type Fetch, fieldsOf, isPassing, postForm } from './fetch.js';
import type { OAuthOptions } from './login-options.js';
import type { Grant, Tokens } from './logins.js';

/** A token is renewed this long before its end, or after nine tenths of a shorter life. */
const MARGIN = 60_000;
const ALGORITHMS: Record<string, string> = {
  rsa: 'RS256',
  prime256v1: 'ES256',
  secp384r1: 'ES384',
  secp521r1: 'ES512',
};

/** The issuer has said no. */
export class Refused extends Failure {
  constructor(
    readonly error: string,
    description: unknown,
  ) {
    const cause = typeof description === 'string' && description !== error ? description.slice(0, 200) : undefined;
    super('unauthenticated', `The issuer refused the login (${error.slice(0, 60)})`, { status: 502, cause });
  }
}

function signer(id: string, pem: string): AddClientAuthentication {
  let key: KeyObject | undefined;
  try {
    key = createPrivateKey(pem);
  } catch {}
  const alg = ALGORITHMS[key?.asymmetricKeyDetails?.namedCurve ?? key?.asymmetricKeyType ?? ''];
  if (!key || !alg) throw new Failure('unavailable', '--oauth-client-key takes an RSA or EC private key, as PEM');
  return createPrivateKeyJwtAuth({ issuer: id, subject: id, alg, privateKey: key.export({ format: 'jwk' }) });
}

function authenticator({ client, metadata }: Grant, options: OAuthOptions): AddClientAuthentication {
  const { client_id: id } = client;
  const secret = options.clientSecret ?? client.client_secret;
  const methods = metadata.token_endpoint_auth_methods_supported ?? [];
  const basic = selectClientAuthMethod({ ...client, client_secret: secret }, methods) === 'client_secret_basic';
  return async (headers, params, url) => {
    if (options.clientKey) await signer(id, options.clientKey)(headers, params, url, metadata);
    else if (secret && basic) return headers.set('authorization', basicAuthorization(id, secret));
    else if (secret && client.token_endpoint_auth_method !== 'none') params.set('client_secret', secret);
    params.set('client_id', id);
  };
}

/** Posts to one of the issuer's other endpoints. Rejects with a Failure. */
export async function postAsClient(
  fetch: Fetch,
  grant: Grant,
  options: OAuthOptions,
  url: string,
  fields: Record<string, string | undefined>,
): Promise<Record<string, unknown>> {
  const [headers, params] = [new Headers(), formOf(fields)];
  await authenticator(grant, options)(headers, params, url);
  const response = await postForm(fetch, url, params, headers);
  const answer = await fieldsOf(response);
  if (response.ok) return answer;
  throw new Refused(
    typeof answer.error === 'string' ? answer.error : `HTTP ${response.status}`,
    answer.error_description,
  );
}

function formOf(fields: Record<string, string | undefined>): URLSearchParams {
  return new URLSearchParams(Object.entries(fields).filter((field): field is [string, string] => Boolean(field[1])));
}

/** Rejects with Refused if the issuer says no, and with another Failure if it says nothing that can be used. */
export async function requestTokens(
  fetch: Fetch,
  grant: Grant,
  options: OAuthOptions,
  fields: Record<string, string | undefined>,
): Promise<Tokens> {
  const { metadata, resource, dpopKey } = grant;
  const provider: Partial<OAuthClientProvider> = {
    clientMetadata: { redirect_uris: [] },
    clientInformation: () => ({ client_id: grant.client.client_id, issuer: metadata.issuer }),
    addClientAuthentication: authenticator(grant, options),
    prepareTokenRequest: () => formOf(fields),
    dpop: () => dpopKey && dpopSession(dpopKey),
  };
  let status = 0;
  const fetchFn: Fetch = async (url, init) => {
    const response = await fetch(url, init);
    status = response.status;
    if (!isPassing(status)) return response;
    throw new Failure('unavailable', `The issuer answered HTTP ${status}`);
  };
  const asked = Date.now();
  const answer = await fetchToken(provider as OAuthClientProvider, metadata.issuer, {
    metadata,
    resource,
    fetchFn,
  }).catch((error) => {
    if (error instanceof Failure) throw error;
    if (error instanceof OAuthError && error.code !== 'server_error') throw new Refused(error.code, error.message);
    if (status === 400 || status === 401) throw new Refused(`HTTP ${status}`, undefined);
    // The SDK's other errors quote the answer, which may hold a token.
    return undefined;
  });
  if (!isToken(answer?.access_token)) throw new Failure('unavailable', "The issuer's answer holds no usable token");
  const life = (answer.expires_in ?? 0) * 1000;
  return {
    access: answer.access_token,
    refresh: answer.refresh_token ?? fields.refresh_token,
    bound: dpopKey && answer.token_type.toLowerCase() === 'dpop',
    ...(life > 0 && { expiresAt: asked + life, renewAt: asked + life - Math.min(MARGIN, life / 10) }),
  };
}
