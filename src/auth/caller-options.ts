import type { NamedToken, Verify } from './verifier.js';

/** How an issuer's tokens are verified. */
export interface IssuerOptions {
  /** Accepts this issuer's JWTs whose audience is `publicUrl`, and tells clients to log in there. */
  issuer?: string | undefined;
  /** Audiences to accept beside `publicUrl`, for an issuer that writes its own name for this server. */
  audiences?: readonly string[] | undefined;
  /** The signatures to accept. Default: the RS, PS and ES families, and EdDSA. */
  algorithms?: readonly string[] | undefined;
  /** Asks the issuer about tokens that are not JWTs, as this client. `url` defaults to the one that it advertises. */
  introspection?: { clientId: string; clientSecret: string; url?: string | undefined } | undefined;
  /** An authority to trust for the issuer, as PEM. */
  issuerCa?: string | Buffer | undefined;
}

/** The scopes that a token needs. A request needs those of every rule that it matches. */
export interface ScopeRules {
  /** For every request. */
  required?: readonly string[] | undefined;
  /** By method. `*` in a name matches any text. */
  methods?: Readonly<Record<string, readonly string[]>> | undefined;
  /** By tool. `*` in a name matches any text. */
  tools?: Readonly<Record<string, readonly string[]>> | undefined;
  /** The narrower scopes that a broad one includes. */
  implies?: Readonly<Record<string, readonly string[]>> | undefined;
}

/** For each variable of a caller's child, the request header or the token's claim that it is taken from. */
export type EnvMapping = Readonly<Record<string, { header: string } | { claim: string }>>;

/** Who may call an HTTP outlet. */
export interface CallerOptions extends IssuerOptions {
  /** The endpoint's URL as its clients see it. Its host is allowed. */
  publicUrl?: string | undefined;
  /** A bearer token that callers must present. They are one principal. */
  token?: string | undefined;
  /** Bearer tokens by name. */
  tokens?: readonly NamedToken[] | undefined;
  /** Verifies tokens in place of `issuer`, which is then only advertised. It is asked on every request. */
  verify?: Verify | undefined;
  scopes?: ScopeRules | undefined;
  /** A request that lacks one of these is refused. Different values never share a child. */
  callerEnv?: EnvMapping | undefined;
  /** The key that ties each `requestState` to its caller, for replicas to share. Default: a random one. */
  stateSecret?: string | undefined;
}

export function isAuthenticated({ token, tokens, issuer, verify }: CallerOptions): boolean {
  return (token ?? tokens ?? issuer ?? verify) !== undefined;
}
