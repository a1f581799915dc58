import type { Request, Response } from '../../protocol/message.js';
import { type Call, type Middleware, wrap } from '../../protocol/service.js';
import { connectRedis, isRedisUrl, type Redis } from '../../stores/redis.js';
import { refusingGate } from '../refusals.js';
import { isNotice, isUpkeep, type Target, targetOf } from '../target.js';
import { Allowance } from './allowance.js';
import { parseRate, type RateRule } from './rate.js';

export interface RateLimitOptions {
  /** A request must be within each rate that is for it. */
  rates: readonly RateRule[];
  /** A `redis://` or `valkey://` URL shares the counts between replicas. Anything else leaves them in this process. */
  store?: string | undefined;
}

/** Refuses requests over a rate with 429 and `Retry-After`. Throws UsageError. */
export function rateLimit(options: string | RateLimitOptions): Middleware {
  const { rates, store } = typeof options === 'string' ? { rates: [{ rate: options }], store: undefined } : options;
  for (const { rate } of rates) parseRate(rate);
  return (next, context) => {
    // A call that a tool's rate refuses must not use up the general one.
    const allowances = rates.map((rule) => new Allowance(rule)).sort((a, b) => Number(b.forTools) - Number(a.forTools));
    let client: Promise<Redis> | undefined;

    function admit(first: number, target: Target, request: Request, call: Call): Promise<Response> {
      for (let index = first; index < allowances.length; index++) {
        const allowance = allowances[index] as Allowance;
        const key = allowance.keyOf(target, call.principal);
        if (key === undefined) continue;
        const refusal = allowance.peek(key);
        if (refusal) return Promise.reject(refusal);
        return allowance.take(key, call.principal).then(
          () => admit(index + 1, target, request, call),
          (count) => Promise.reject(allowance.refuse(key, count)),
        );
      }
      return call.cancel.reason ? Promise.reject(call.cancel.reason) : next.request(request, call);
    }

    const active = (): boolean => allowances.some((allowance) => allowance.anySpent);
    context.gates.push(
      refusingGate(next, context, active, (target, { principal }) => {
        for (const allowance of isUpkeep(target.method) ? [] : allowances) {
          const key = allowance.keyOf(target, principal);
          const refusal = key === undefined ? undefined : allowance.peek(key);
          if (refusal) return refusal;
        }
        return undefined;
      }),
    );
    return wrap(next, {
      request(request, call) {
        if (isUpkeep(request.method)) return next.request(request, call);
        return admit(0, targetOf(next, request, call.server), request, call);
      },
      notify(notification, call) {
        if (isNotice(notification.method)) next.notify(notification, call);
      },
      async start() {
        if (isRedisUrl(store)) client = connectRedis(store);
        const [connected] = await Promise.all([client, next.start()]);
        if (connected) for (const allowance of allowances) allowance.share(connected);
      },
      async close() {
        await Promise.allSettled([client?.then((connected) => connected.disconnect())]);
        await next.close();
      },
    });
  };
}
