import { UsageError } from '../../protocol/errors.js';
import type { Principal } from '../../protocol/service.js';
import { METHODS, type Target } from '../target.js';
import { compileRule, type PolicyRule, type Rule } from './rule.js';
import { type Readings, readUri } from './uris.js';

export interface PolicyOptions {
  /** The first that applies decides. */
  rules: readonly PolicyRule[];
  /** What no rule decides. Default: `allow`. */
  default?: 'allow' | 'deny' | undefined;
}

/** A fact that a later check will know. Until then, it is taken to be whatever allows the request. */
export const LATER = Symbol('later');
/** A fact that cannot be had. It is taken to be whatever denies the request. */
export const UNKNOWN = Symbol('unknown');

export type Fact = string | undefined | typeof LATER | typeof UNKNOWN;

/** The value of the argument that a header mirrors. */
export type Params = (header: string) => Fact;

export interface Subject extends Omit<Target, 'server'> {
  readonly server: Fact;
  /** For a resource, if they are not those of `name`. */
  readonly readings?: Readings;
}

/** Handshakes, lists and the like, which a client needs to use what it is allowed. Only a rule with `method` denies one. */
function isPlumbing({ kind, method }: Subject): boolean {
  return kind === undefined && method !== 'completion/complete' && METHODS.has(method);
}

/** No tool or prompt has a longer name, and each rule would have to scan it. */
const MAX_NAME = 1024;
const MAX_REMEMBERED = 4096;

const later: Params = () => LATER;

function holds(rule: Rule, matches: ((text: string) => boolean) | undefined, fact: Fact): boolean {
  if (!matches) return true;
  if (typeof fact === 'symbol') return rule.allows === (fact === LATER);
  return fact !== undefined && matches(fact);
}

/** Decides. It knows nothing of messages. */
export class Rulebook {
  /** Whether two principals can get different answers. */
  readonly personal: boolean;
  readonly namesResources: boolean;
  readonly namesServers: boolean;
  private readonly rules: readonly Rule[];
  private readonly otherwise: boolean;
  /** The rules about each tool, by server and name, so that a call costs the same under any number of rules. */
  private readonly byTool = new Map<Fact, Map<string, readonly Rule[]>>();
  private remembered = 0;

  /** Throws UsageError. */
  constructor({ rules, default: otherwise = 'allow' }: PolicyOptions) {
    if (otherwise !== 'allow' && otherwise !== 'deny') throw new UsageError('A default must be "allow" or "deny"');
    this.rules = rules.map(compileRule);
    this.otherwise = otherwise === 'allow';
    this.personal = this.rules.some((rule) => rule.who);
    this.namesResources = this.rules.some((rule) => rule.resource);
    this.namesServers = this.rules.some((rule) => rule.server);
  }

  /** With no `params`, whether some arguments are allowed. */
  permits(subject: Subject, principal: Principal, params: Params = later): boolean {
    const plumbing = isPlumbing(subject);
    if (plumbing && !this.admits(subject.server, principal)) return false;
    const rules = this.about(subject);
    if (!rules) return false;
    for (const rule of rules) {
      if ((plumbing && !rule.method) || (rule.who && !rule.who(principal))) continue;
      if (!rule.params || rule.params.every(([name, matches]) => holds(rule, matches, params(name)))) {
        return rule.allows;
      }
    }
    return plumbing || this.otherwise;
  }

  /** Whether a call's arguments can change the decision. */
  needsParams(subject: Subject, principal: Principal): boolean {
    for (const rule of this.about(subject) ?? [])
      if (!rule.who || rule.who(principal)) return rule.params !== undefined;
    return false;
  }

  /** Whether anything at all of a server can be allowed. */
  private admits(server: Fact, principal: Principal): boolean {
    const first = this.rules.find(
      (rule) =>
        (rule.allows || !(rule.specific || rule.method)) &&
        holds(rule, rule.server, server) &&
        (!rule.who || rule.who(principal)),
    );
    return first?.allows ?? this.otherwise;
  }

  /** The rules that apply, for some principal and arguments. Undefined for what cannot be judged. */
  private about(subject: Subject): readonly Rule[] | undefined {
    const { kind, name, server } = subject;
    if (kind !== 'tool' || name === undefined) return this.select(subject);
    const known = this.byTool.get(server)?.get(name);
    if (known) return known;
    const rules = this.select(subject);
    if (!rules) return undefined;
    if (this.remembered++ % MAX_REMEMBERED === 0) this.byTool.clear();
    // A name that is a slice would pin its whole message.
    const tools = this.byTool.get(server) ?? new Map<string, readonly Rule[]>();
    this.byTool.set(typeof server === 'string' ? structuredClone(server) : server, tools);
    tools.set(structuredClone(name), rules);
    return rules;
  }

  private select({ method, server, kind, name, readings: given }: Subject): readonly Rule[] | undefined {
    if (method.length > MAX_NAME) return undefined;
    const general = this.rules.filter((rule) => holds(rule, rule.method, method) && holds(rule, rule.server, server));
    if (kind === undefined) return general.filter((rule) => !rule.specific);
    if (name === undefined) return undefined;
    if (kind !== 'resource') {
      const owner = typeof server === 'string' ? server : undefined;
      return name.length > MAX_NAME ? undefined : general.filter((rule) => !rule.specific || rule[kind]?.(name, owner));
    }
    if (!general.some((rule) => rule.resource)) return general.filter((rule) => !rule.specific);
    const readings = given ?? readUri(name);
    return readings && general.filter((rule) => !rule.specific || rule.resource?.(readings));
  }
}
