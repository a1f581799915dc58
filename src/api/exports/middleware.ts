import * as caching from '../../middleware/cache.js';
import * as caps from '../../middleware/limits/capacity.js';
import * as rates from '../../middleware/limits/rate-limit.js';
import * as auditing from '../../middleware/monitoring/audit.js';
import * as metering from '../../middleware/monitoring/metrics.js';
import * as rules from '../../middleware/policy/policy.js';
import type { PolicyOptions } from '../../middleware/policy/rulebook.js';
import { checkOptions, type Shape } from '../check-options.js';
import { checked } from '../checked.js';
import { duration, list, log, number, size, text } from '../option-kinds.js';

export type { CacheOptions } from '../../middleware/cache.js';
export type { CapacityOptions } from '../../middleware/limits/capacity.js';
export type { RateRule } from '../../middleware/limits/rate.js';
export type { RateLimitOptions } from '../../middleware/limits/rate-limit.js';
export type { AuditOptions } from '../../middleware/monitoring/audit.js';
export type { MetricsOptions } from '../../middleware/monitoring/metrics.js';
export { type TracingOptions, tracing } from '../../middleware/monitoring/tracing.js';
export type { PolicyRule } from '../../middleware/policy/rule.js';
export type { PolicyOptions };

const CACHE: Shape<caching.CacheOptions> = { maxSize: size, maxTtl: duration };
const CAPACITY: Shape<caps.CapacityOptions> = {
  maxCalls: number,
  maxCallsPerPrincipal: number,
  maxStreams: number,
  maxStreamsPerPrincipal: number,
  maxLag: duration,
};
const RATES: Shape<rates.RateLimitOptions> = { rates: list, store: text };
const AUDIT: Shape<auditing.AuditOptions> = { log };
const METRICS: Shape<metering.MetricsOptions> = { port: number, host: text, scope: text };
const POLICY: Shape<PolicyOptions> = { rules: list, default: text };

export const cache: typeof caching.cache = checked(caching.cache, 'cache', CACHE, 0);
export const capacity: typeof caps.capacity = checked(caps.capacity, 'capacity', CAPACITY, 0);
export const audit: typeof auditing.audit = checked(auditing.audit, 'audit', AUDIT, 0);
export const metrics: typeof metering.metrics = checked(metering.metrics, 'metrics', METRICS, 0);
export const policy: typeof rules.policy = checked(rules.policy, 'policy', POLICY, 0);
export const rateLimit: typeof rates.rateLimit = (options) => {
  if (typeof options !== 'string') checkOptions('rateLimit', options, RATES);
  return rates.rateLimit(options);
};
