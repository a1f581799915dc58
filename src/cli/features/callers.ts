import type { EnvMapping, ScopeRules } from '../../auth/caller-options.js';
import { UsageError } from '../../protocol/errors.js';
import { collect } from '../environment.js';
import type { Feature } from '../plan.js';
import { readOption } from '../read-option.js';

interface Flags {
  allowAnonymous?: boolean;
  tokensFile?: string;
  issuer?: string;
  audience?: string[];
  jwtAlgorithm?: string[];
  introspectAs?: string;
  requireScope?: string[];
  methodScope?: string[];
  toolScope?: string[];
  scopeImplies?: string[];
  envFromHeader?: string[];
  envFromClaim?: string[];
  tlsCert?: string;
  tlsKey?: string;
  caFile?: string;
}

function pairs(values: readonly string[] | undefined, usage: string): [string, string][] {
  return (values ?? []).map((value) => {
    const [, left, right] = /^([^=]+)=(.+)$/.exec(value.trim()) ?? [];
    if (left === undefined || right === undefined) throw new UsageError(`${usage}; got "${value}"`);
    return [left.trim(), right.trim()];
  });
}

/** An empty list, as from a variable that is not set, would guard nothing. */
function words(text: string): string[] {
  const scopes = text.split(/[\s,]+/).filter(Boolean);
  if (scopes.length === 0) throw new UsageError('An option that takes a scope was given an empty one');
  return scopes;
}

function scopesBy(values: readonly string[] | undefined, usage: string): Record<string, string[]> {
  const rules = new Map<string, string[]>();
  for (const [name, scopes] of pairs(values, usage)) rules.set(name, [...(rules.get(name) ?? []), ...words(scopes)]);
  return Object.fromEntries(rules);
}

function scopeRules({ requireScope, methodScope, toolScope, scopeImplies }: Flags): ScopeRules | undefined {
  if (!(requireScope ?? methodScope ?? toolScope ?? scopeImplies)) return undefined;
  return {
    required: requireScope?.flatMap(words),
    methods: scopesBy(methodScope, '--method-scope takes METHOD=SCOPE'),
    tools: scopesBy(toolScope, '--tool-scope takes TOOL=SCOPE'),
    implies: scopesBy(scopeImplies, '--scope-implies takes BROAD=NARROW'),
  };
}

function envMapping({ envFromHeader, envFromClaim }: Flags): EnvMapping {
  return Object.fromEntries([
    ...pairs(envFromHeader, '--env-from-header takes VARIABLE=Header').map(([name, header]) => [name, { header }]),
    ...pairs(envFromClaim, '--env-from-claim takes VARIABLE=claim').map(([name, claim]) => [name, { claim }]),
  ]);
}

/** Who may call `serve`. */
export const callers: Feature<Flags> = {
  options(command) {
    command
      .optionsGroup('Callers:')
      .option('--allow-anonymous', 'serve anyone, with no authentication')
      .option('--tokens-file <file>', "lines of 'name token [scope...]'; each name is a principal")
      .option('--issuer <url>', "accept this issuer's JWTs whose audience is --public-url")
      .option('--audience <name>', 'another audience to accept; repeatable', collect)
      .option('--jwt-algorithm <name>', 'accept only these signatures; repeatable', collect)
      .option('--introspect-as <client>', 'ask about opaque tokens; the secret is MCP_FERRY_INTROSPECTION_SECRET')
      .option('--require-scope <scope>', 'needed for every request; repeatable', collect)
      .option('--method-scope <method=scope>', 'needed for a method; repeatable', collect)
      .option('--tool-scope <tool=scope>', 'needed for a tool or a glob; repeatable', collect)
      .option('--scope-implies <broad=narrow>', 'a scope that includes another; repeatable', collect)
      .option('--env-from-header <variable=header>', "give each caller's child this variable; repeatable", collect)
      .option('--env-from-claim <variable=claim>', 'the same, from a claim of the token; repeatable', collect)
      .option('--tls-cert <file>', 'serve HTTPS with this certificate chain, as PEM')
      .option('--tls-key <file>', "the certificate's key, if it is not in the same file")
      .addHelpText('after', '\nMCP_FERRY_TOKEN is a bearer token that callers must present.');
  },
  async apply(flags, { outlet }) {
    const { env } = process;
    const { introspectAs: clientId } = flags;
    const tokens = readOption(flags.tokensFile, '--tokens-file');
    const cert = readOption(flags.tlsCert, '--tls-cert');
    if (cert === undefined && flags.tlsKey !== undefined) throw new UsageError('--tls-key needs --tls-cert');
    outlet.allowAnonymous = flags.allowAnonymous;
    outlet.token = env.MCP_FERRY_TOKEN?.trim();
    outlet.tokens = tokens === undefined ? undefined : (await import('../../auth/tokens-file.js')).parseTokens(tokens);
    outlet.issuer = flags.issuer;
    outlet.issuerCa = readOption(flags.caFile, '--ca-file');
    outlet.audiences = flags.audience;
    outlet.algorithms = flags.jwtAlgorithm;
    outlet.introspection = clientId
      ? { clientId, clientSecret: env.MCP_FERRY_INTROSPECTION_SECRET?.trim() ?? '' }
      : undefined;
    outlet.scopes = scopeRules(flags);
    outlet.callerEnv = envMapping(flags);
    outlet.stateSecret = env.MCP_FERRY_STATE_SECRET?.trim() || undefined;
    outlet.tls = cert === undefined ? undefined : { cert, key: readOption(flags.tlsKey, '--tls-key') ?? cert };
  },
};
