/** Puts together what an HTTP outlet needs in order to know its callers. */
import { Failure, UsageError } from '../protocol/errors.js';
import { type Exchange, type Gate, header } from '../protocol/exchange.js';
import type { Log } from '../protocol/log.js';
import { LOCAL, type Middleware, type Principal, wrap } from '../protocol/service.js';
import { isLoopback } from '../wire/hosts.js';
import { envGate, startsForCallers } from './caller-env.js';
import { type CallerOptions, isAuthenticated } from './caller-options.js';
import type { IssuerVerifier } from './issuer.js';
import { Resource } from './resource.js';
import { Scopes } from './scopes.js';
import { sealedState } from './sealed-state.js';
import { namedTokens, type Verify } from './verifier.js';

/** Those with a public key. With a shared one, whoever can verify a token can also make one. */
const ALGORITHMS = [
  ...['RS', 'PS', 'ES'].flatMap((family) => [256, 384, 512].map((bits) => family + bits)),
  'EdDSA',
  'Ed25519',
];

export interface Callers {
  /** The first of the outlet's. */
  readonly gates: Gate[];
  /** The outermost. */
  readonly middleware: Middleware[];
}

/** Whether our own authentication tells several principals apart. */
function isPersonal({ tokens, issuer, verify }: CallerOptions): boolean {
  return (tokens ?? issuer ?? verify) !== undefined;
}

function problemWith(options: CallerOptions, mounted: boolean): string | undefined {
  const { issuer, verify, algorithms = ALGORITHMS, introspection, callerEnv = {} } = options;
  const url = issuer !== undefined && URL.canParse(issuer) ? new URL(issuer) : undefined;
  if (issuer === undefined) {
    if (introspection ?? options.audiences ?? options.algorithms)
      return 'Audiences, algorithms and introspection need --issuer';
    if (!verify && !mounted && Object.values(callerEnv).some((source) => 'claim' in source))
      return '--env-from-claim needs --issuer';
  } else if (url?.protocol !== 'https:' && !(url?.protocol === 'http:' && isLoopback(url.hostname))) {
    return '--issuer takes an https:// URL';
  } else if (options.publicUrl === undefined) return "--issuer needs --public-url, which is the tokens' audience";
  if (options.scopes && !mounted && !isPersonal(options)) return 'Scopes need --issuer or --tokens-file';
  if (algorithms.length === 0 || !algorithms.every((name) => ALGORITHMS.includes(name))) {
    return `--jwt-algorithm must be one of ${ALGORITHMS.join(', ')}`;
  }
  if (introspection && !(introspection.clientId && introspection.clientSecret)) {
    return "--introspect-as needs that client's secret in MCP_FERRY_INTROSPECTION_SECRET";
  }
  return (options.stateSecret?.length ?? 16) < 16 ? 'MCP_FERRY_STATE_SECRET needs 16 characters or more' : undefined;
}

/** jose is loaded only where there is an issuer. */
function issuerTokens(issuer: string, options: CallerOptions, log: Log): { verify: Verify; load(): Promise<unknown> } {
  let verifier: IssuerVerifier | undefined;
  const load = async (): Promise<IssuerVerifier> => {
    const { IssuerVerifier } = await import('./issuer.js');
    verifier ??= new IssuerVerifier(issuer, { ...options, algorithms: options.algorithms ?? ALGORITHMS }, log);
    return verifier;
  };
  return { load, verify: (token) => (verifier ? verifier.verify(token) : load().then((one) => one.verify(token))) };
}

function bearerOf({ headers }: Exchange): string | undefined {
  const value = header(headers, 'authorization');
  return value !== undefined && /^Bearer /i.test(value) ? value.slice('Bearer '.length).trim() : undefined;
}

function unverified(cause: unknown): never {
  if (cause instanceof Failure && cause.status < 500) throw cause;
  const details = { status: 503, headers: { 'retry-after': '5' }, cause };
  throw new Failure('unavailable', 'The token cannot be verified just now', details);
}

function bearerGate(options: CallerOptions, verify: Verify | undefined, resource: Resource): Gate {
  const { token: single, tokens = [] } = options;
  const fixed = single === undefined ? tokens : [{ name: 'token', token: single }, ...tokens];
  const named = fixed.length > 0 ? namedTokens(fixed) : undefined;
  const admit = (exchange: Exchange, principal: Principal | undefined, issued: boolean): false => {
    const { url } = exchange;
    if (!principal) throw resource.unauthenticated(url, 'The bearer token is not valid');
    if (!(principal.id && Array.isArray(principal.scopes))) throw new Error('"verify" must give an id and scopes');
    if ((principal.expiresAt ?? Infinity) <= Date.now()) throw resource.unauthenticated(url, 'The token has expired');
    if (issued && !resource.accepts(principal.claims?.aud, url)) {
      throw resource.unauthenticated(url, 'The token is for another audience');
    }
    exchange.principal = principal;
    return false;
  };
  const issued = options.verify === undefined;
  return (exchange) => {
    if (resource.describes(exchange)) return true;
    const token = bearerOf(exchange);
    if (!token) throw resource.unauthenticated(exchange.url);
    const known = named?.(token);
    if (known || !verify) return admit(exchange, known, false);
    let found: ReturnType<Verify>;
    try {
      found = verify(token);
    } catch (error) {
      return unverified(error);
    }
    if (!(found instanceof Promise)) return admit(exchange, found, issued);
    return found.then((principal) => admit(exchange, principal, issued), unverified);
  };
}

/** A `mounted` handler may be told its callers by the application. Starts nothing. Throws UsageError. */
export function callersOf(options: CallerOptions, mounted: boolean, log: Log): Callers {
  const problem = problemWith(options, mounted);
  if (problem) throw new UsageError(problem);
  const { issuer, callerEnv = {} } = options;
  const { gates, middleware }: Callers = { gates: [], middleware: [] };
  const authenticated = isAuthenticated(options);
  const resource = new Resource(options);
  const tokens = issuer === undefined || options.verify ? undefined : issuerTokens(issuer, options, log);
  if (authenticated) gates.push(bearerGate(options, options.verify ?? tokens?.verify, resource));
  if (issuer !== undefined) middleware.push(resource.completesChallenges);
  if (options.scopes) middleware.push(new Scopes(options.scopes, resource).middleware);
  if (tokens) middleware.push((next) => wrap(next, { start: () => Promise.all([next.start(), tokens.load()]).then() }));
  const mapped = Object.keys(callerEnv).length > 0;
  if (mapped) {
    gates.push(envGate(callerEnv, authenticated));
    middleware.push(startsForCallers);
  }
  if (mapped || isPersonal(options)) middleware.push(sealedState(options.stateSecret, () => true));
  else if (mounted && !authenticated) {
    middleware.push(sealedState(options.stateSecret, ({ id, anonymous }) => !anonymous && id !== LOCAL.id));
  }
  return { gates, middleware };
}
