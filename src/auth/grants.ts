/** The ways to a first token: through the browser, by a device code, and by the client's own credentials. */
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { RegistrationRejectedError, registerClient, startAuthorization } from '@modelcontextprotocol/client';
import { Failure } from '../protocol/errors.js';
import { FERRY } from '../protocol/identity.js';
import type { Log } from '../protocol/log.js';
import { Callback, inert, openBrowser } from './browser.js';
import { type Fetch, fieldsOf, type Home } from './fetch.js';
import type { OAuthOptions } from './login-options.js';
import type { Client, Grant, Login } from './logins.js';
import { postAsClient, Refused, requestTokens } from './token-endpoint.js';

const DEVICE_CODE = 'urn:ietf:params:oauth:grant-type:device_code';

/** What a login has to work with. */
export interface Attempt {
  readonly home: Home;
  readonly options: OAuthOptions;
  readonly fetch: Fetch;
  readonly log: Log;
  readonly signal: AbortSignal;
  readonly wanted: Omit<Grant, 'client'>;
  /** A registration of ours that may serve again. */
  readonly registered: Client | undefined;
  /** Tells the person what to do. */
  prompt(text: string): Promise<void>;
}

function cannot(message: string, cause?: unknown): Failure {
  return new Failure('unauthenticated', message, { status: 502, cause });
}

async function register({ wanted, fetch }: Attempt, redirectUrl: string | undefined): Promise<Client> {
  const { metadata, scope } = wanted;
  const advice = 'Register one with the issuer and pass --oauth-client-id, or pass a token with --header';
  if (!metadata.registration_endpoint) throw cannot(`The issuer does not register clients by itself. ${advice}`);
  const methods = metadata.token_endpoint_auth_methods_supported ?? ['none'];
  const refreshes = metadata.grant_types_supported?.includes('refresh_token') ?? true;
  const clientMetadata = {
    client_name: FERRY.name,
    software_version: FERRY.version,
    application_type: 'native',
    redirect_uris: redirectUrl ? [redirectUrl] : [],
    response_types: redirectUrl ? ['code'] : [],
    grant_types: [redirectUrl ? 'authorization_code' : DEVICE_CODE, ...(refreshes ? ['refresh_token'] : [])],
    token_endpoint_auth_method: ['none', 'client_secret_basic', 'client_secret_post'].find((m) => methods.includes(m)),
  };
  try {
    const answer = await registerClient(metadata.issuer, { metadata, clientMetadata, scope, fetchFn: fetch });
    const { client_id, client_secret, token_endpoint_auth_method } = answer;
    return { client_id, client_secret, token_endpoint_auth_method, redirectUrl, source: 'registered' };
  } catch (error) {
    if (error instanceof Failure) throw error;
    if (!(error instanceof RegistrationRejectedError))
      throw cannot(`The issuer registered no usable client. ${advice}`);
    const { error: code, error_description: reason = code } = await fieldsOf(new Response(error.body));
    const message = `The server wants credentials, and no client could be registered (HTTP ${error.status}). ${advice}`;
    throw cannot(message, typeof reason === 'string' ? reason.slice(0, 200) : undefined);
  }
}

/** In the specification's order: a preset client, a metadata document, a registration. */
async function clientFor(attempt: Attempt, redirectUrl?: string): Promise<Client> {
  const { options, wanted, registered } = attempt;
  if (options.clientId) return { client_id: options.clientId, client_secret: options.clientSecret, source: 'preset' };
  if (options.clientUrl && wanted.metadata.client_id_metadata_document_supported) {
    return { client_id: options.clientUrl, source: 'document' };
  }
  return registered && registered.redirectUrl === redirectUrl ? registered : register(attempt, redirectUrl);
}

async function callbackFor({ options, registered }: Attempt): Promise<Callback> {
  const onPort = (port: number): string => `http://127.0.0.1:${port}/callback`;
  const fixed = options.redirectUrl ?? (options.callbackPort && onPort(options.callbackPort));
  for (const url of fixed ? [fixed] : [registered?.redirectUrl, onPort(0)]) {
    const callback = url && (await Callback.listen(url));
    if (callback) return callback;
  }
  throw cannot(`Cannot listen at ${fixed || 'loopback'} for the browser's return; is the port in use?`);
}

/** The authorization code, once RFC 9207 has shown who sent it. Until then, not even an error is believed. */
function codeOf(query: URLSearchParams, { metadata }: Grant): string {
  const issuer = query.get('iss');
  if (issuer === null ? metadata.authorization_response_iss_parameter_supported === true : issuer !== metadata.issuer) {
    throw cannot('The browser came back without proof that the expected issuer sent it');
  }
  const code = query.get('code');
  if (!code) throw new Refused(query.get('error') ?? 'no code', query.get('error_description'));
  return code;
}

async function browser(attempt: Attempt): Promise<Login> {
  const { wanted, options, fetch, home } = attempt;
  const { metadata, scope, resource } = wanted;
  if (!metadata.authorization_endpoint) throw cannot('The issuer has no login page; see --login');
  // The SDK lets an issuer that says nothing of PKCE pass; the specification does not.
  if (!metadata.code_challenge_methods_supported?.includes('S256')) {
    throw cannot('The issuer does not say that it supports PKCE with S256, which MCP requires');
  }
  inert(metadata.authorization_endpoint, home);
  using callback = await callbackFor(attempt);
  const grant = { ...wanted, client: await clientFor(attempt, callback.url) };
  const state = randomUUID();
  const { authorizationUrl, codeVerifier } = await startAuthorization(metadata.issuer, {
    metadata: { ...metadata, response_types_supported: ['code'] },
    clientInformation: { client_id: grant.client.client_id },
    redirectUrl: callback.url,
    ...{ scope, state, resource },
  });
  const url = inert(authorizationUrl, home);
  const returned = callback.receive(state, attempt.signal, async (query) => {
    const proof = { code: codeOf(query, grant), code_verifier: codeVerifier, redirect_uri: callback.url };
    return requestTokens(fetch, grant, options, { grant_type: 'authorization_code', ...proof });
  });
  const shown = attempt.prompt(`To log in, open ${url} in a browser`).then(() => openBrowser(url, attempt.log));
  const [tokens] = await Promise.all([returned, shown]);
  return { ...grant, tokens };
}

/** RFC 8628. */
async function device(attempt: Attempt): Promise<Login> {
  const { wanted, options, fetch, signal } = attempt;
  const { metadata, scope, resource } = wanted;
  const endpoint = metadata.device_authorization_endpoint;
  if (!endpoint) throw cannot('The issuer offers no device codes; see --login');
  const grant = { ...wanted, client: await clientFor(attempt) };
  const offer = await postAsClient(fetch, grant, options, endpoint, { scope, resource });
  const url = inert(
    `${offer.verification_uri_complete ?? offer.verification_uri ?? offer.verification_url}`,
    attempt.home,
  );
  await attempt.prompt(`To log in, open ${url} on any device, with the code ${`${offer.user_code}`.slice(0, 60)}`);
  for (let seconds = Math.min(Math.max(Number(offer.interval) || 5, 1), 60); ; ) {
    await sleep(seconds * 1000, undefined, { signal }).catch(() => signal.throwIfAborted());
    try {
      const fields = { grant_type: DEVICE_CODE, device_code: `${offer.device_code}` };
      return { ...grant, tokens: await requestTokens(fetch, grant, options, fields) };
    } catch (error) {
      if (!(error instanceof Refused) || error.error === 'slow_down') seconds += 5;
      else if (error.error !== 'authorization_pending') throw error;
    }
  }
}

async function clientCredentials(attempt: Attempt): Promise<Login> {
  const grant = { ...attempt.wanted, client: await clientFor(attempt) };
  const fields = { grant_type: 'client_credentials', scope: grant.scope };
  return { ...grant, tokens: await requestTokens(attempt.fetch, grant, attempt.options, fields) };
}

export const GRANTS = { browser, device, 'client-credentials': clientCredentials };
