import { UsageError } from '../../protocol/errors.js';
import type { Principal } from '../../protocol/service.js';
import { PARAM_PREFIX } from '../../wire/tool-mirrors.js';
import { anyGlob, anyLooseGlob, type Globs, type Matcher } from '../glob.js';
import { nameMatcher, serverMatcher } from '../target.js';
import { allowsUri, deniesUri, type Readings } from './uris.js';

type Scalar = string | number | boolean;
type Values = Readonly<Record<string, Scalar | readonly Scalar[]>>;

/** It applies when each of its conditions holds. `tool`, `prompt` and `resource` together mean any of the three. */
export interface PolicyRule {
  effect: 'allow' | 'deny';
  /** A server's name in a config file. */
  server?: Globs | undefined;
  method?: Globs | undefined;
  tool?: Globs | undefined;
  prompt?: Globs | undefined;
  /** A resource's URI. */
  resource?: Globs | undefined;
  /** Mirrored arguments by their `x-mcp-header` names, as in `{ Region: 'eu-*' }`. */
  param?: Values | undefined;
  /** A principal's id. */
  principal?: Globs | undefined;
  /** One of the principal's scopes. */
  scope?: Globs | undefined;
  /** Claims of the token, as in `{ groups: 'admins' }`. A name with dots may be a path. */
  claim?: Values | undefined;
}

const KEYS = ['effect', 'server', 'method', 'tool', 'prompt', 'resource', 'param', 'principal', 'scope', 'claim'];

/** A rule made ready to match. An undefined condition always holds. */
export interface Rule {
  readonly allows: boolean;
  readonly server: Matcher | undefined;
  readonly method: Matcher | undefined;
  /** Whether it is about certain tools, prompts or resources, and so about nothing else. */
  readonly specific: boolean;
  readonly tool: ((name: string, server: string | undefined) => boolean) | undefined;
  readonly prompt: ((name: string, server: string | undefined) => boolean) | undefined;
  readonly resource: ((readings: Readings) => boolean) | undefined;
  /** By header name. */
  readonly params: readonly (readonly [string, Matcher])[] | undefined;
  readonly who: ((principal: Principal) => boolean) | undefined;
}

function member(value: unknown, key: string): unknown {
  return typeof value === 'object' && value !== null && Object.hasOwn(value, key) ? Reflect.get(value, key) : undefined;
}

function claimTest(name: string, values: Values[string]): (principal: Principal) => boolean {
  const matches = anyGlob([values].flat().map(String));
  const path = name.split('.');
  const holds = (value: unknown): boolean => value !== undefined && typeof value !== 'object' && matches(String(value));
  return ({ claims }) => {
    const value = member(claims, name) ?? path.reduce(member, claims);
    return Array.isArray(value) ? value.some(holds) : holds(value);
  };
}

function whoOf({ principal, scope, claim = {} }: PolicyRule): Rule['who'] {
  const tests = Object.entries(claim).map(([name, values]) => claimTest(name, values));
  if (principal !== undefined) {
    const matches = anyGlob(principal);
    tests.push(({ id }) => matches(id));
  }
  if (scope !== undefined) {
    const matches = anyGlob(scope);
    tests.push(({ scopes }) => scopes.some(matches));
  }
  return tests.length > 1 ? (caller) => tests.every((test) => test(caller)) : tests[0];
}

/** Throws UsageError: a misspelt condition that was ignored would widen its rule. */
export function compileRule(rule: PolicyRule): Rule {
  const unknown = Object.keys(rule).find((key) => !KEYS.includes(key));
  if (unknown !== undefined) throw new UsageError(`A policy rule has no "${unknown}"; it takes ${KEYS.join(', ')}`);
  if (rule.effect !== 'allow' && rule.effect !== 'deny') {
    throw new UsageError('A policy rule needs an "effect" of "allow" or "deny"');
  }
  const allows = rule.effect === 'allow';
  const compile = allows ? anyGlob : anyLooseGlob;
  const { server, method, prompt, resource } = rule;
  const params = Object.entries(rule.param ?? {}).map(
    ([name, values]) => [PARAM_PREFIX + name.toLowerCase(), compile([values].flat().map(String))] as const,
  );
  if (params.length > 0 && (prompt ?? resource) !== undefined) {
    throw new UsageError('A policy rule with "param" is about tools, and cannot name a prompt or a resource');
  }
  const tool = rule.tool ?? (params.length > 0 ? '*' : undefined);
  return {
    allows,
    server: server === undefined ? undefined : serverMatcher(server, allows),
    method: method === undefined ? undefined : compile(method),
    specific: (tool ?? prompt ?? resource) !== undefined,
    tool: tool === undefined ? undefined : nameMatcher(tool, allows),
    prompt: prompt === undefined ? undefined : nameMatcher(prompt, allows),
    resource: resource === undefined ? undefined : (allows ? allowsUri : deniesUri)(resource),
    params: params.length > 0 ? params : undefined,
    who: whoOf(rule),
  };
}
