/** An issuer that approves everything at once, rotates refresh tokens, and misbehaves on request. */
import { hash, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { type CryptoKey, exportJWK, generateKeyPair, type JWK, SignJWT } from 'jose';
import type { Fields } from '../support/wire.js';

type Params = Record<string, string>;

export interface Seen {
  readonly path: string;
  readonly params: Params;
  readonly headers: IncomingMessage['headers'];
}

export class Issuer implements AsyncDisposable {
  url = '';
  /** Laid over the metadata. */
  metadata: Fields = {};
  /** Every request gets this status, or a closed connection. */
  down: number | 'reset' | undefined = undefined;
  /** The audience of every token, whatever was asked for. */
  audience: string | undefined = undefined;
  /** What introspection says of each token. */
  readonly opaque = new Map<string, Fields>();
  /** What each live code or refresh token was granted. */
  readonly grants = new Map<string, Params>();
  readonly seen: Seen[] = [];
  private key: { privateKey: CryptoKey; jwk: JWK } | undefined = undefined;

  private constructor(private readonly server: Server) {}

  static async start(tls?: { cert: string; key: string }, host = '127.0.0.1'): Promise<Issuer> {
    const server = tls ? createTlsServer(tls) : createServer();
    const issuer = new Issuer(server);
    await issuer.rotate();
    server.on('request', (request, response) => issuer.handle(request, response));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    issuer.url = `http${tls ? 's' : ''}://${host}:${(server.address() as AddressInfo).port}`;
    return issuer;
  }

  /** Replaces the signing key. */
  async rotate(): Promise<void> {
    const { privateKey, publicKey } = await generateKeyPair('RS256');
    this.key = { privateKey, jwk: { ...(await exportJWK(publicKey)), kid: randomUUID() } };
  }

  sign(claims: Fields): Promise<string> {
    const usual = { iss: this.url, sub: 'alice', exp: Math.ceil(Date.now() / 1000) + 3600, jti: randomUUID() };
    return new SignJWT({ ...usual, ...claims })
      .setProtectedHeader({ alg: 'RS256', kid: this.key?.jwk.kid })
      .sign(this.key?.privateKey as CryptoKey);
  }

  /** The parameters of each request to a path, or of each token request with a grant type. */
  asked(what: string): Params[] {
    return this.seen
      .filter(({ path, params }) => path === what || params.grant_type === what)
      .map(({ params }) => params);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.server.closeAllConnections();
    await once(this.server.close(), 'close');
  }

  private async handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { pathname: path, search } = new URL(request.url as string, this.url);
    const body = await text(request);
    const params = body.startsWith('{') ? JSON.parse(body) : Object.fromEntries(new URLSearchParams(body || search));
    this.seen.push({ path, params, headers: request.headers });
    if (this.down === 'reset') response.destroy();
    else if (this.down) response.writeHead(this.down).end();
    else if (path === '/authorize') {
      const back = new URLSearchParams({ code: this.grant(params), state: params.state, iss: this.url });
      response.writeHead(302, { location: `${params.redirect_uri}?${back}` }).end();
    } else {
      const answer = await this.answer(path, params);
      response.writeHead(answer ? (answer.error ? 400 : 200) : 404, { 'content-type': 'application/json' });
      response.end(JSON.stringify(answer));
    }
  }

  private grant(params: Params): string {
    const secret = randomUUID();
    this.grants.set(secret, params);
    return secret;
  }

  private answer(path: string, params: Params): Fields | Promise<Fields> | undefined {
    const { url } = this;
    if (path === '/jwks') return { keys: [this.key?.jwk] };
    if (path === '/register') return { ...params, client_id: randomUUID() };
    if (path === '/token') return this.token(params);
    if (path === '/introspect') return this.opaque.get(params.token as string) ?? { active: false };
    if (path === '/revoke') return { revoked: this.grants.delete(params.token as string) };
    if (path === '/device') {
      const device_code = this.grant({ ...params, pending: 'yes' });
      return { device_code, user_code: 'WDJB-MJHT', verification_uri: `${url}/activate`, interval: 1 };
    }
    if (path !== '/.well-known/oauth-authorization-server') return undefined;
    return {
      issuer: url,
      jwks_uri: `${url}/jwks`,
      authorization_endpoint: `${url}/authorize`,
      token_endpoint: `${url}/token`,
      registration_endpoint: `${url}/register`,
      introspection_endpoint: `${url}/introspect`,
      revocation_endpoint: `${url}/revoke`,
      device_authorization_endpoint: `${url}/device`,
      response_types_supported: ['code'],
      code_challenge_methods_supported: ['S256'],
      ...this.metadata,
    };
  }

  private async token(params: Params): Promise<Fields> {
    const secret = params.code ?? params.refresh_token ?? params.device_code;
    const granted = secret === undefined ? params : this.grants.get(secret);
    if (granted?.pending) {
      delete granted.pending;
      return { error: 'authorization_pending' };
    }
    this.grants.delete(secret ?? '');
    const proven = !params.code || granted?.code_challenge === hash('sha256', params.code_verifier ?? '', 'base64url');
    if (!granted || !proven) return { error: 'invalid_grant' };
    const access_token = await this.sign({ aud: this.audience ?? granted.resource, scope: granted.scope });
    return { access_token, token_type: 'Bearer', expires_in: 3600, refresh_token: secret && this.grant(granted) };
  }
}
