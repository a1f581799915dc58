import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { RateLimiterMemory, RateLimiterRedis, RateLimiterRes } from 'rate-limiter-flexible';
import { settles } from '../../protocol/cancel.js';
import { Failure } from '../../protocol/errors.js';
import type { Principal } from '../../protocol/service.js';
import type { Redis } from '../../stores/redis.js';
import { anyGlob, loose, type Matcher } from '../glob.js';
import { nameMatcher, serverMatcher, type Target } from '../target.js';
import { parseRate, type RateRule } from './rate.js';

/** Under `perTool`, a principal may call this many different tools in a period. Names are the caller's to invent. */
const MAX_TOOLS = 1000;
/** A call waits this long for the store. After that, or after an error, the store is left alone for a while. */
const STORE_PATIENCE = 500;
const STORE_REST = 1000;

/** The counts under one rate, in fixed windows. */
export class Allowance {
  readonly forTools: boolean;
  private readonly principal: Matcher | undefined;
  private readonly server: Matcher | undefined;
  private readonly tool: ReturnType<typeof nameMatcher> | undefined;
  private readonly local: RateLimiterMemory;
  private readonly tools: RateLimiterMemory;
  private shared: RateLimiterRedis | undefined = undefined;
  private restUntil = 0;
  /** The keys that are known to be spent, until their windows end. They are refused with no body read or store asked. */
  private readonly spent = new LRUCache<string, number>({ max: 10_000 });

  constructor(private readonly rule: RateRule) {
    const { rate, principal, server, tool, perTool = false } = rule;
    const { points, duration } = parseRate(rate);
    this.forTools = perTool || (server ?? tool) !== undefined;
    this.principal = principal === undefined ? undefined : anyGlob(principal);
    this.server = server === undefined ? undefined : serverMatcher(server, false);
    this.tool = tool === undefined ? undefined : nameMatcher(tool, false);
    this.local = new RateLimiterMemory({ points, duration, keyPrefix: '' });
    this.tools = new RateLimiterMemory({ points: MAX_TOOLS, duration, keyPrefix: '' });
  }

  get anySpent(): boolean {
    return this.spent.size > 0;
  }

  /** Replicas that have the same rule share its counts. */
  share(storeClient: Redis): void {
    const { rate, principal, server, tool, perTool = false } = this.rule;
    const { points, duration } = parseRate(rate);
    const id = hash('sha256', JSON.stringify([points, duration, principal, server, tool, perTool])).slice(0, 16);
    const keyPrefix = `ferry:rate:1:${id}`;
    this.shared = new RateLimiterRedis({ storeClient, points, duration, keyPrefix, rejectIfRedisNotReady: true });
  }

  /** The count that a request belongs to; undefined if the rate is not for it. */
  keyOf({ kind, name = '', server }: Target, { id }: Principal): string | undefined {
    if (this.principal && !this.principal(id)) return undefined;
    if (!this.forTools) return id;
    if (kind !== 'tool' || (this.tool && !this.tool(name, server))) return undefined;
    if (this.server && (server === undefined || !this.server(server))) return undefined;
    return this.rule.perTool ? hash('sha256', JSON.stringify([id, server, loose(name)]), 'base64url') : id;
  }

  /** The refusal, if the count is known to be spent. */
  peek(key: string): Failure | undefined {
    const until = this.anySpent ? this.spent.get(key) : undefined;
    if (until === undefined) return undefined;
    const left = until - performance.now();
    if (left > 0) return this.refusal(left);
    this.spent.delete(key);
    return undefined;
  }

  /** Counts a request. Rejects with what `refuse` takes. */
  take(key: string, principal: Principal): Promise<unknown> {
    // Counting here as well means that an outage of the store gives no one a fresh allowance.
    let taken: Promise<unknown> = this.local.consume(key);
    if (this.rule.perTool) taken = taken.then((count) => this.countTool(count as RateLimiterRes, key, principal));
    return this.shared ? taken.then(() => this.takeShared(key)) : taken;
  }

  /** The refusal for a count that `take` found spent. */
  refuse(key: string, count: unknown): unknown {
    if (!(count instanceof RateLimiterRes)) return count;
    this.spent.set(key, performance.now() + count.msBeforeNext);
    return this.refusal(count.msBeforeNext);
  }

  private refusal(ms: number): Failure {
    const seconds = `${Math.max(1, Math.ceil(ms / 1000))}`;
    const message = `Over the rate limit of ${this.rule.rate.trim()}; try again in ${seconds} s`;
    return new Failure('rate-limited', message, { headers: { 'retry-after': seconds } });
  }

  private async countTool(count: RateLimiterRes, key: string, { id }: Principal): Promise<void> {
    if (!count.isFirstInDuration) return;
    await this.tools.consume(id).catch(async (over) => {
      await this.local.delete(key);
      throw over;
    });
  }

  private async takeShared(key: string): Promise<void> {
    if (!this.shared || performance.now() < this.restUntil) return;
    const outcome = this.shared.consume(key).then(
      () => undefined,
      (error: unknown) => error,
    );
    const problem = (await settles(outcome, STORE_PATIENCE)) ? await outcome : 'silence';
    if (problem instanceof RateLimiterRes) throw problem;
    if (problem !== undefined) this.restUntil = performance.now() + STORE_REST;
  }
}
