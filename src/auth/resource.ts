/** This server as an OAuth resource: its names, its metadata (RFC 9728) and its challenges (RFC 6750). */
import { Json } from '../json/json.js';
import { Failure } from '../protocol/errors.js';
import { type Exchange, type Route, routeOf } from '../protocol/exchange.js';
import { type Middleware, wrap } from '../protocol/service.js';
import type { CallerOptions } from './caller-options.js';
import { bearerChallenge, parseChallenge, RESOURCE_METADATA, resourceMetadataUrl, scopesOf } from './challenge.js';

/** Two spellings of one URL are equal in this form. */
function canonical(name: string): string {
  return URL.canParse(name) ? new URL(name).href.replace(/\/$/, '') : name;
}

export class Resource {
  /** The public URL less `/mcp`, if it ends so. Other endpoints are beside it, and are resources of their own. */
  private readonly base: URL | undefined;
  private readonly names: ReadonlySet<string>;
  private readonly scopes: readonly string[];

  constructor(private readonly options: CallerOptions) {
    const { publicUrl, audiences = [] } = options;
    this.base = publicUrl && /\/mcp\/?$/.test(publicUrl) ? new URL(publicUrl.replace(/mcp\/?$/, '')) : undefined;
    this.names = new Set([publicUrl ?? [], audiences].flat().flatMap((name) => [name, canonical(name)]));
    this.scopes = options.scopes?.required ?? [];
  }

  /** Whether a token with this `aud` is for the endpoint at `url`. One for the public URL is good for them all. */
  accepts(aud: unknown, url: string): boolean {
    if (typeof aud !== 'string') return Array.isArray(aud) && aud.some((one) => this.accepts(`${one}`, url));
    if (this.names.has(aud)) return true;
    const name = canonical(aud);
    return this.names.has(name) || name === this.nameOf(routeOf(url));
  }

  /** Answers a request for metadata, which needs no token. Says whether it was one. */
  describes(exchange: Exchange): boolean {
    const { issuer } = this.options;
    if (exchange.method !== 'GET' || issuer === undefined || !exchange.url.startsWith(RESOURCE_METADATA)) return false;
    const path = exchange.url.slice(RESOURCE_METADATA.length);
    const prefix = this.base?.pathname ?? '/';
    const document = {
      resource: this.nameOf(routeOf(path.startsWith(prefix) ? path.slice(prefix.length - 1) : path)),
      authorization_servers: [issuer],
      bearer_methods_supported: ['header'],
      scopes_supported: this.scopes.length > 0 ? this.scopes : undefined,
    };
    exchange.send(200, 'application/json', Json.of(document).bytes);
    return true;
  }

  /** A 401. `reason` is absent if no token was presented. */
  unauthenticated(url: string, reason?: string): Failure {
    const headers = this.challenge(routeOf(url), reason && 'invalid_token', this.scopes, reason);
    return new Failure('unauthenticated', reason ?? 'A valid bearer token is required', { headers });
  }

  /** A 403 that names all the scopes that the request needs, so that one more login is enough. */
  insufficient(route: Route | undefined, needed: readonly string[]): Failure {
    const headers = this.challenge(route, 'insufficient_scope', needed);
    return new Failure('forbidden', `The token lacks a scope; this needs ${needed.join(' ')}`, { headers });
  }

  /** A server in this process can demand scopes too, and does not know where our metadata is. */
  readonly completesChallenges: Middleware = (next) =>
    wrap(next, {
      request: (request, call) =>
        next.request(request, call).catch((error) => {
          const challenge = parseChallenge(error instanceof Failure ? error.headers?.['www-authenticate'] : undefined);
          if (challenge.error !== 'insufficient_scope' || challenge.metadataUrl) throw error;
          const route: Route = { endpoint: 'mcp', server: call.server };
          const headers = this.challenge(route, challenge.error, scopesOf(...this.scopes, challenge.scope));
          throw new Failure('forbidden', error.message, { headers, mayHaveRun: error.mayHaveRun });
        }),
    });

  private nameOf(route: Route | undefined): string | undefined {
    if (!this.base || !route || (route.endpoint === 'mcp' && route.server === undefined)) return this.options.publicUrl;
    const server = route.server === undefined ? '' : `${encodeURIComponent(route.server)}/`;
    return `${this.base.href}${server}${route.endpoint === 'mcp' ? 'mcp' : 'sse'}`;
  }

  private challenge(
    route: Route | undefined,
    error: string | undefined,
    scopes: readonly string[],
    description?: string,
  ): Record<string, string> {
    const name = this.options.issuer && this.nameOf(route);
    const metadata = name && resourceMetadataUrl(new URL(name));
    const described = metadata && description;
    return bearerChallenge({
      error,
      resource_metadata: metadata,
      scope: scopes.join(' '),
      error_description: described,
    });
  }
}
