/** Settings as middleware that can change while it serves. */
import { isDeepStrictEqual } from 'node:util';
import { type CachedServer, type CacheOptions, ResultCache } from '../middleware/cache.js';
import { type CapacityOptions, capacity } from '../middleware/limits/capacity.js';
import type { RateRule } from '../middleware/limits/rate.js';
import { rateLimit } from '../middleware/limits/rate-limit.js';
import { audit } from '../middleware/monitoring/audit.js';
import { type MetricsOptions, metrics } from '../middleware/monitoring/metrics.js';
import { enforce, enforceAtFront, policy, policyGate } from '../middleware/policy/policy.js';
import { type PolicyOptions, Rulebook } from '../middleware/policy/rulebook.js';
import { Socket } from '../middleware/socket.js';
import { type Middleware, type Service, wrap } from '../protocol/service.js';

/** The keys under `"ferry"` for policy, limits, the cache and monitoring. */
export interface Settings {
  policy?: PolicyOptions | undefined;
  limits?: (CapacityOptions & { rates?: readonly RateRule[] | undefined }) | undefined;
  cache?: boolean | CacheOptions | undefined;
  audit?: boolean | undefined;
  metrics?: boolean | MetricsOptions | undefined;
}

/** The options of a setting that may also be a switch, with those that are given beside the file in place of its own. */
function optionsOf<T extends object>(
  file: boolean | T | undefined,
  given: boolean | T | undefined,
): Partial<T> | undefined {
  if (!(given ?? file)) return undefined;
  const entries = [file, given].flatMap((setting) => (typeof setting === 'object' ? Object.entries(setting) : []));
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined)) as Partial<T>;
}

/** The policy, limits, cache and monitoring of one gateway. What a reload leaves as it was keeps its counts. */
export class Controls {
  private book: Rulebook | undefined = undefined;
  private results: ResultCache | undefined = undefined;
  private caching: CacheOptions | undefined = undefined;
  /** Outermost first: what is refused is still observed. */
  private readonly sockets = [new Socket(), new Socket(), new Socket(), new Socket()] as const;
  private readonly rules = (): Rulebook | undefined => this.book;

  /** `given` are the settings beside the file's, such as the command's flags. */
  constructor(
    private readonly store: string | undefined,
    private readonly given: Settings = {},
  ) {}

  /** Wraps the whole gateway. */
  readonly outer: Middleware = (next, context) => {
    context.gates.push(policyGate(next, context, this.rules));
    const guarded = enforceAtFront(next, this.rules);
    const screened = this.given.policy ? policy(this.given.policy)(guarded, context) : guarded;
    return this.sockets.reduceRight((inner, socket) => socket.open(inner, context), screened);
  };

  /** Wraps one server, where each request bears the server's own names. */
  server(name: string): Middleware {
    return (next) => enforce(this.cached(next), this.rules, name);
  }

  /** Rejects, and changes nothing, if the settings cannot be applied. Calls must not overlap. */
  async update(settings: Settings): Promise<void> {
    const book = settings.policy && new Rulebook(settings.policy);
    const { given, store } = this;
    const caching = optionsOf(settings.cache, given.cache);
    const sameCache = isDeepStrictEqual(caching, this.caching);
    const results = sameCache ? this.results : caching && new ResultCache(caching);
    const { rates: _, ...caps } = optionsOf(settings.limits, given.limits) ?? {};
    const rates = [given, settings].flatMap(({ limits }) => limits?.rates ?? []);
    const [auditing, metering, capping, rating] = this.sockets;
    await Socket.replace([
      auditing.plan(optionsOf<object>(settings.audit, given.audit), audit),
      metering.plan(optionsOf(settings.metrics, given.metrics), metrics),
      capping.plan(Object.keys(caps).length > 0 ? caps : undefined, capacity),
      rating.plan(rates.length > 0 ? { rates, store } : undefined, rateLimit),
    ]);
    if (!sameCache) this.results?.entries.clear();
    this.book = book;
    this.results = results;
    this.caching = caching;
  }

  private cached(next: Service): Service {
    let results: ResultCache | undefined;
    let cached: CachedServer | undefined;
    return wrap(next, {
      request: (request, call) => {
        if (results !== this.results) {
          cached?.close();
          results = this.results;
          cached = results?.before(next);
        }
        return (cached ?? next).request(request, call);
      },
      close() {
        cached?.close();
        return next.close();
      },
    });
  }
}
