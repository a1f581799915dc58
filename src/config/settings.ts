/** The keys under `"ferry"` for policy, limits, the cache and monitoring. */
import * as v from 'valibot';
import { parseRate, RATE, RATE_FORM } from '../middleware/limits/rate.js';
import { compileRule } from '../middleware/policy/rule.js';
import { describe } from '../protocol/errors.js';
import { byteCount, milliseconds } from '../protocol/units.js';

/** Runs the library's own check, so that its message comes with a line and a key. */
function checkedBy<T>(check: (value: T) => unknown): v.RawCheckAction<T> {
  return v.rawCheck(({ dataset, addIssue }) => {
    try {
      if (dataset.typed && !dataset.issues) check(dataset.value);
    } catch (error) {
      addIssue({ message: describe(error) });
    }
  });
}

const pattern = v.pipe(v.string(), v.minLength(1));
const globs = v.optional(v.union([pattern, v.pipe(v.array(pattern), v.minLength(1))]));
const scalar = v.union([v.string(), v.number(), v.boolean()]);
const values = v.optional(v.record(v.string(), v.union([scalar, v.pipe(v.array(scalar), v.minLength(1))])));
const effect = v.picklist(['allow', 'deny']);
const count = v.optional(v.pipe(v.number(), v.integer(), v.minValue(1)));
export const durationText = v.pipe(
  v.string(),
  checkedBy((text) => milliseconds(text, 'A duration')),
);
const duration = v.optional(durationText);
const size = v.optional(
  v.pipe(
    v.string(),
    checkedBy((text) => byteCount(text, 'A size')),
  ),
);

const rule = v.strictObject({
  effect,
  server: globs,
  method: globs,
  tool: globs,
  prompt: globs,
  resource: globs,
  param: values,
  principal: globs,
  scope: globs,
  claim: values,
});

const rate = v.strictObject({
  rate: v.pipe(v.string(), v.regex(RATE, `A rate is ${RATE_FORM}`), checkedBy(parseRate)),
  principal: globs,
  server: globs,
  tool: globs,
  perTool: v.optional(v.boolean()),
});

const policy = v.strictObject({
  rules: v.array(v.pipe(rule, checkedBy<v.InferOutput<typeof rule>>(compileRule))),
  default: v.optional(effect),
});

const limits = v.strictObject({
  rates: v.optional(v.array(rate)),
  maxCalls: count,
  maxCallsPerPrincipal: count,
  maxStreams: count,
  maxStreamsPerPrincipal: count,
  maxLag: duration,
});

const cache = v.union([v.boolean(), v.strictObject({ maxSize: size, maxTtl: duration })]);

const port = v.optional(v.pipe(v.number(), v.integer(), v.minValue(0), v.maxValue(65_535)));
const metrics = v.union([v.boolean(), v.strictObject({ port, host: v.optional(pattern), scope: v.optional(pattern) })]);

/** To spread into the strict object for `"ferry"`. */
export const settingsEntries = {
  policy: v.optional(v.pipe(policy, v.description('What callers may use. The first rule that applies decides.'))),
  limits: v.optional(v.pipe(limits, v.description('Rates, caps on open calls and streams, and load shedding.'))),
  cache: v.optional(v.pipe(cache, v.description('Reuses lists and resources for as long as their server allows.'))),
  audit: v.optional(v.pipe(v.boolean(), v.description('Logs a line for each request, with no arguments.'))),
  metrics: v.optional(v.pipe(metrics, v.description('Serves Prometheus metrics at /metrics.'))),
};
