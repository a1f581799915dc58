/** Settings as middleware that can change while it serves. */
import { isDeepStrictEqual } from 'node:util';
import { type CachedServer, type CacheOptions, ResultCache } from '../middleware/cache.js';
import { type CapacityOptions, capacity } from '../middleware/limits/capacity.js';
import type { RateRule } from '../middleware/limits/rate.js';
import { rateLimit } from '../middleware/limits/rate-limit.js';
import { audit } from '../middleware/monitoring/audit.js';
import { type MetricsOptions, metrics } from '../middleware/monitoring/metrics.js';
import { enforce, policyGate, refuseListen } from '../middleware/policy/policy.js';
import { type PolicyOptions, Rulebook } from '../middleware/policy/rulebook.js';
import { Socket } from '../middleware/socket.js';
import { LISTEN } from '../protocol/methods.js';
import { type Middleware, type Service, wrap } from '../protocol/service.js';

export interface Settings {
  policy?: PolicyOptions | undefined;
  limits?: (CapacityOptions & { rates?: readonly RateRule[] | undefined }) | undefined;
  cache?: boolean | CacheOptions | undefined;
  audit?: boolean | undefined;
  metrics?: boolean | MetricsOptions | undefined;
}

function optionsOf<T>(setting: boolean | T | undefined): Partial<T> | undefined {
  return setting === true ? {} : setting || undefined;
}

/** The policy, limits, cache and monitoring of one gateway. What a reload leaves as it was keeps its counts. */
export class Controls {
  private book: Rulebook | undefined = undefined;
  private results: ResultCache | undefined = undefined;
  private settings: Settings = {};
  /** Outermost first: what is refused is still observed. */
  private readonly sockets = [new Socket(), new Socket(), new Socket(), new Socket()] as const;
  private readonly rules = (): Rulebook | undefined => this.book;

  constructor(private readonly options: { store?: string | undefined } = {}) {}

  /** Wraps the whole gateway. */
  readonly outer: Middleware = (next, context) => {
    context.gates.push(policyGate(next, context, this.rules));
    const guarded = wrap(next, {
      request: (request, call) => {
        const { book } = this;
        if (!book || request.method !== LISTEN) return next.request(request, call);
        return (async () => {
          refuseListen(next, book, request, call);
          return next.request(request, call);
        })();
      },
    });
    return this.sockets.reduceRight((inner, socket) => socket.open(inner, context), guarded);
  };

  /** Wraps one server, where each request bears the server's own names. */
  server(name: string): Middleware {
    return (next) => enforce(this.cached(next), this.rules, name);
  }

  /** Rejects, and changes nothing, if the settings cannot be applied. Calls must not overlap. */
  async update(settings: Settings): Promise<void> {
    const book = settings.policy && new Rulebook(settings.policy);
    const caching = optionsOf(settings.cache);
    const sameCache = isDeepStrictEqual(settings.cache, this.settings.cache);
    const results = sameCache ? this.results : caching && new ResultCache(caching);
    const { rates = [], ...caps } = settings.limits ?? {};
    const [auditing, metering, capping, rating] = this.sockets;
    const { store } = this.options;
    await Socket.replace([
      auditing.plan(optionsOf<object>(settings.audit), audit),
      metering.plan(optionsOf(settings.metrics), metrics),
      capping.plan(Object.keys(caps).length > 0 ? caps : undefined, capacity),
      rating.plan(rates.length > 0 ? { rates, store } : undefined, rateLimit),
    ]);
    if (!sameCache) this.results?.entries.clear();
    this.book = book;
    this.results = results;
    this.settings = settings;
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
