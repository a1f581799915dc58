/** Sources that are made of other sources. */
import { Balancer } from '../middleware/gateway/balancer.js';
import { Gateway } from '../middleware/gateway/gateway.js';
import { PATIENCE } from '../middleware/gateway/group.js';
import type { MemberSpec } from '../middleware/gateway/member.js';
import { type RouteRule, Router } from '../middleware/gateway/router.js';
import { UsageError } from '../protocol/errors.js';
import { serverName } from '../protocol/server-names.js';
import type { Source } from '../protocol/service.js';
import { type Duration, milliseconds } from '../protocol/units.js';

export interface HealthOptions {
  /** A server that has answered nothing for this long is checked with `tools/list`. One that is down always is. */
  healthInterval?: Duration | undefined;
}

export interface MergeOptions extends HealthOptions {
  /** How long a merged list waits for one server. Default: `5s`. */
  patience?: Duration | undefined;
}

export interface RouteOptions extends RouteRule, HealthOptions {
  /** The server for each value of the parameter. */
  readonly to: Readonly<Record<string, Source>>;
}

export function intervalOf({ healthInterval }: HealthOptions): number | undefined {
  return healthInterval === undefined ? undefined : milliseconds(healthInterval, 'healthInterval');
}

export function patienceOf({ patience = PATIENCE }: MergeOptions): number {
  return milliseconds(patience, 'patience');
}

function sourcesOf(sources: Readonly<Record<string, Source>> | readonly Source[], what: string): [string, Source][] {
  const all = Object.entries<Source>(sources ?? {});
  if (all.length > 0 && all.every(([, source]) => typeof source?.open === 'function')) return all;
  throw new UsageError(`${what} takes one or more sources, such as fromUrl(url)`);
}

/** Offers each server at `/NAME/mcp`, and all at `/mcp` with tools and prompts named `NAME__tool`. Throws UsageError. */
export function merge(servers: Readonly<Record<string, Source>>, options: MergeOptions = {}): Source {
  const specs = new Map<string, MemberSpec>();
  for (const [label, source] of sourcesOf(servers, 'merge')) {
    const name = serverName(label);
    if (name === '') throw new UsageError(`The name "${label}" needs a letter or a digit`);
    if (specs.has(name))
      throw new UsageError(`"${label}" collides with another name: both would be served as "${name}"`);
    specs.set(name, { source, interval: intervalOf(options) });
  }
  const patience = patienceOf(options);
  return {
    open(context) {
      const gateway = new Gateway(context);
      gateway.update(specs, patience);
      return gateway;
    },
  };
}

/** One server in several places. Each tool call goes where a mirrored parameter says. Throws UsageError. */
export function route(options: RouteOptions): Source {
  const { param, to, default: fallback } = options;
  if (typeof param !== 'string' || param === '') throw new UsageError("route needs a param, such as 'Region'");
  const interval = intervalOf(options);
  const alternatives = sourcesOf(to, 'route').map(([label, source]) => ({ label, key: label, source, interval }));
  if (fallback !== undefined && !Object.hasOwn(to, fallback)) {
    throw new UsageError(`A route's default must be one of ${Object.keys(to).join(', ')}`);
  }
  return { open: (context) => new Router(context, alternatives, options) };
}

/**
 * Replicas of one server. A request goes to another only if it was not delivered. With names for the replicas, tasks
 * survive a change in their order. `healthInterval` is `5s` by default. Throws UsageError.
 */
export function balance(
  replicas: readonly Source[] | Readonly<Record<string, Source>>,
  options: HealthOptions = {},
): Source {
  const interval = intervalOf(options) ?? 5000;
  const alternatives = sourcesOf(replicas, 'balance').map(([key, source], index) => ({
    label: `${index + 1}`,
    key,
    source,
    interval,
  }));
  return { open: (context) => new Balancer(context, alternatives) };
}
