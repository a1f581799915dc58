import type { CapacityOptions } from '../../middleware/limits/capacity.js';
import type { RateRule } from '../../middleware/limits/rate.js';
import type { PolicyRule } from '../../middleware/policy/rule.js';
import { UsageError } from '../../protocol/errors.js';
import { collect, whole } from '../environment.js';
import type { Feature } from '../plan.js';

const KINDS = ['Tool', 'Prompt', 'Resource'] as const;

interface Flags extends CapacityOptions, Partial<Record<`${'allow' | 'deny'}${(typeof KINDS)[number]}`, string[]>> {
  denyMethod?: string[];
  rateLimit?: string[];
  store?: string;
  cache?: boolean;
  cacheSize?: string;
  cacheMaxTtl?: string;
}

/** A denial wins. Allowing some things of a kind denies the rest of that kind. */
function rulesOf(flags: Flags): PolicyRule[] {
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

/** Limits, then policy, then the cache. */
export const policy: Feature<Flags> = {
  options(command) {
    command
      .optionsGroup('Policy (repeatable; * matches any text):')
      .option('--allow-tool <glob>', 'offer only these tools', collect)
      .option('--deny-tool <glob>', 'hide and refuse these tools', collect)
      .option('--allow-prompt <glob>', 'offer only these prompts', collect)
      .option('--deny-prompt <glob>', 'hide and refuse these prompts', collect)
      .option('--allow-resource <glob>', 'offer only these resources, by URI', collect)
      .option('--deny-resource <glob>', 'hide and refuse these resources, by URI', collect)
      .option('--deny-method <glob>', 'refuse these methods', collect)
      .optionsGroup('Limits:')
      .option('--rate-limit <rate>', 'for each principal: 100/s, or GLOB=5/m for each such tool; repeatable', collect)
      .option('--max-calls <count>', 'the most requests in flight; more get 503', whole)
      .option('--max-calls-per-principal <count>', 'the same for one principal; more get 429', whole)
      .option('--max-streams <count>', 'the most open subscriptions/listen streams; more get 503', whole)
      .option('--max-streams-per-principal <count>', 'the same for one principal; more get 429', whole)
      .option('--max-lag <duration>', 'refuse new requests with 503 while the event loop runs this late')
      .optionsGroup('Cache:')
      .option('--cache', 'reuse lists and resources for as long as the server allows')
      .option('--cache-size <size>', 'turns the cache on, with this bound (default: 64MiB)')
      .option('--cache-max-ttl <duration>', 'turns the cache on, and keeps no result for longer (default: 5m)');
  },
  async apply(flags, { outlet: { middleware } }) {
    const { maxCalls, maxCallsPerPrincipal, maxStreams, maxStreamsPerPrincipal, maxLag } = flags;
    const caps = { maxCalls, maxCallsPerPrincipal, maxStreams, maxStreamsPerPrincipal, maxLag };
    if (Object.values(caps).some((value) => value !== undefined)) {
      middleware.push((await import('../../middleware/limits/capacity.js')).capacity(caps));
    }
    if (flags.rateLimit) {
      const { rateLimit } = await import('../../middleware/limits/rate-limit.js');
      middleware.push(rateLimit({ rates: flags.rateLimit.map(rateOf), store: flags.store }));
    }
    const rules = rulesOf(flags);
    if (rules.length > 0) middleware.push((await import('../../middleware/policy/policy.js')).policy({ rules }));
    const { cacheSize: maxSize, cacheMaxTtl: maxTtl } = flags;
    if (flags.cache || (maxSize ?? maxTtl) !== undefined) {
      middleware.push((await import('../../middleware/cache.js')).cache({ maxSize, maxTtl }));
    }
  },
};
