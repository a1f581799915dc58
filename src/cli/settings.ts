/** The flags for policy, limits, the cache and monitoring, in the form that a config file gives them. */
import type { Settings } from '../config/controls.js';
import type { CacheOptions } from '../middleware/cache.js';
import type { CapacityOptions } from '../middleware/limits/capacity.js';
import type { RateRule } from '../middleware/limits/rate.js';
import type { MetricsOptions } from '../middleware/monitoring/metrics.js';
import type { PolicyRule } from '../middleware/policy/rule.js';
import { UsageError } from '../protocol/errors.js';
import type { Middleware } from '../protocol/service.js';

const KINDS = ['Tool', 'Prompt', 'Resource'] as const;

export interface SettingFlags
  extends CapacityOptions,
    Partial<Record<`${'allow' | 'deny'}${(typeof KINDS)[number]}`, string[]>> {
  denyMethod?: string[];
  rateLimit?: string[];
  cache?: boolean;
  cacheSize?: string;
  cacheMaxTtl?: string;
  audit?: boolean;
  metrics?: boolean;
  metricsPort?: number;
  metricsHost?: string;
  metricsScope?: string;
}

/** A denial wins. Allowing some things of a kind denies the rest of that kind. */
function rulesOf(flags: SettingFlags): PolicyRule[] {
  const rules: PolicyRule[] = flags.denyMethod ? [{ effect: 'deny', method: flags.denyMethod }] : [];
  for (const kind of KINDS) {
    const key = kind.toLowerCase();
    const [denied, allowed] = [flags[`deny${kind}`], flags[`allow${kind}`]];
    if (denied?.includes('')) throw new UsageError(`--deny-${key} takes a name or a pattern, and got an empty one`);
    if (denied) rules.push({ effect: 'deny', [key]: denied });
    if (allowed) rules.push({ effect: 'allow', [key]: allowed }, { effect: 'deny', [key]: '*' });
  }
  return rules;
}

/** `100/s`, or `search*=5/m` for each tool that matches. */
function rateOf(text: string): RateRule {
  const at = text.lastIndexOf('=');
  return at < 1 ? { rate: text } : { rate: text.slice(at + 1), tool: text.slice(0, at), perTool: true };
}

/** Any one of a group's options turns it on. */
function ifAny<T extends object>(options: T, on = false): T | undefined {
  return on || Object.values(options).some((value) => value !== undefined) ? options : undefined;
}

interface FlagSettings extends Settings {
  metrics: MetricsOptions | undefined;
  limits: NonNullable<Settings['limits']>;
  cache: CacheOptions | undefined;
}

export function settingsOf(flags: SettingFlags): FlagSettings {
  const { maxCalls, maxCallsPerPrincipal, maxStreams, maxStreamsPerPrincipal, maxLag } = flags;
  const rules = rulesOf(flags);
  const rates = flags.rateLimit?.map(rateOf);
  return {
    audit: flags.audit,
    metrics: ifAny({ port: flags.metricsPort, host: flags.metricsHost, scope: flags.metricsScope }, flags.metrics),
    limits: { rates, maxCalls, maxCallsPerPrincipal, maxStreams, maxStreamsPerPrincipal, maxLag },
    policy: rules.length > 0 ? { rules } : undefined,
    cache: ifAny({ maxSize: flags.cacheSize, maxTtl: flags.cacheMaxTtl }, flags.cache),
  };
}

/** For a single target, in the order that a gateway has them. Only what is on is loaded. */
export async function middlewareOf(flags: SettingFlags, store: string | undefined): Promise<Middleware[]> {
  const { audit, metrics, limits, policy, cache } = settingsOf(flags);
  const { rates, ...caps } = limits;
  const layers = [
    audit && (await import('../middleware/monitoring/audit.js')).audit(),
    metrics && (await import('../middleware/monitoring/metrics.js')).metrics(metrics),
    ifAny(caps) && (await import('../middleware/limits/capacity.js')).capacity(caps),
    rates && (await import('../middleware/limits/rate-limit.js')).rateLimit({ rates, store }),
    policy && (await import('../middleware/policy/policy.js')).policy(policy),
    cache && (await import('../middleware/cache.js')).cache(cache),
  ];
  return layers.filter((layer) => typeof layer === 'function');
}
