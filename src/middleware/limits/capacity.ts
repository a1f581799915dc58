import { Failure } from '../../protocol/errors.js';
import { LISTEN } from '../../protocol/methods.js';
import { type Context, type Middleware, type Principal, type Service, wrap } from '../../protocol/service.js';
import { type Duration, milliseconds, wholeCount } from '../../protocol/units.js';
import { refusingGate, reported } from '../refusals.js';
import { isUpkeep, targetOf } from '../target.js';

export interface CapacityOptions {
  /** The most requests in flight. More get 503. With neither cap on calls: 20,000, and 10,000 for one principal. */
  maxCalls?: number | undefined;
  /** The same for one principal. More get 429. */
  maxCallsPerPrincipal?: number | undefined;
  /** The most open `subscriptions/listen` streams. More get 503. With neither cap: 40,000, and 20,000 each. */
  maxStreams?: number | undefined;
  /** The same for one principal. More get 429. */
  maxStreamsPerPrincipal?: number | undefined;
  /** While the event loop keeps running this late, new requests get 503. */
  maxLag?: Duration | undefined;
}

const RETRY = { headers: { 'retry-after': '1' } };
const SAMPLE_EVERY = 50;
/** A task keeps its call's place until it ends, and may not end until it is polled and answered. */
const OF_A_TASK = ['tasks/get', 'tasks/update'];
/** A count of zero stays in a map this small, since adding and deleting a key would cost each call more than the rest. */
const KEPT_IDLE = 1000;

/** In all, and for one principal. */
type Caps = readonly [most: number, mostEach: number];

interface Limits {
  readonly calls: Caps;
  readonly streams: Caps;
  readonly lag: number | undefined;
}

/** Far above honest use, and such that one principal cannot take every place. */
const DEFAULTS: Limits = { calls: [20_000, 10_000], streams: [40_000, 20_000], lag: undefined };

function limit(value: number | undefined, option: string): number {
  return value === undefined ? Infinity : wholeCount(value, option);
}

function capsOf(most: number | undefined, mostEach: number | undefined, option: string): Caps | undefined {
  if ((most ?? mostEach) === undefined) return undefined;
  return [limit(most, option), limit(mostEach, `${option}-per-principal`)];
}

/** What is open, in all and by principal. */
class Tally {
  private total = 0;
  private readonly counts = new Map<string, { open: number }>();
  private readonly most: number;
  private readonly mostEach: number;

  constructor(
    private readonly what: string,
    caps: Caps,
  ) {
    [this.most, this.mostEach] = caps;
  }

  /** False if no caller can be at a cap. */
  get crowded(): boolean {
    return this.total >= this.most || this.total >= this.mostEach;
  }

  refusal({ id }: Principal): Failure | undefined {
    if (!this.crowded) return undefined;
    if ((this.counts.get(id)?.open ?? 0) >= this.mostEach) {
      return new Failure('rate-limited', `A caller may have ${this.mostEach} ${this.what} open; try again`, RETRY);
    }
    if (this.total < this.most) return undefined;
    return new Failure('overloaded', `The server has its limit of ${this.most} ${this.what} open; try again`, RETRY);
  }

  /** Counts a request until it ends. */
  hold({ id }: Principal, pending: Promise<unknown>): void {
    const count = this.counts.get(id) ?? { open: 0 };
    if (count.open++ === 0) this.counts.set(id, count);
    this.total++;
    const release = (): void => {
      this.total--;
      if (--count.open === 0 && this.counts.size > KEPT_IDLE) this.counts.delete(id);
    };
    pending.then(release, release);
  }
}

/** Watches how late a timer fires. One late sample is a pause, such as a collection; two in a row are load. */
class Lag {
  high = false;
  private timer: NodeJS.Timeout | undefined = undefined;

  start(most: number): void {
    let last = performance.now();
    let wasLate = false;
    this.timer = setInterval(() => {
      const now = performance.now();
      const late = now - last - SAMPLE_EVERY > most;
      this.high = late && wasLate;
      wasLate = late;
      last = now;
    }, SAMPLE_EVERY).unref();
  }

  stop(): void {
    clearInterval(this.timer);
  }
}

/** The layers of `capacity` that each outlet has open. A reload of a config file can add or remove one. */
const chosen = new WeakMap<Context, Set<Limits>>();

function chosenIn(context: Context): Set<Limits> {
  const all = chosen.get(context) ?? new Set();
  chosen.set(context, all);
  return all;
}

function capped(next: Service, context: Context, limits: Limits): Service {
  const calls = new Tally('calls', limits.calls);
  const streams = new Tally('streams', limits.streams);
  const lag = new Lag();
  const tallyOf = (method: string): Tally | undefined =>
    method === LISTEN ? streams : OF_A_TASK.includes(method) ? undefined : calls;
  const isDefault = limits === DEFAULTS;
  const layers = chosenIn(context);
  if (!isDefault) layers.add(limits);
  const inForce = (): boolean => !isDefault || layers.size === 0;

  function refusal(method: string, principal: Principal): Failure | undefined {
    if (lag.high) return new Failure('overloaded', 'The server is overloaded; try again', RETRY);
    return tallyOf(method)?.refusal(principal);
  }

  const pressed = (): boolean => lag.high || calls.crowded || streams.crowded;
  const gate = refusingGate(next, context, pressed, ({ method }, { principal }) =>
    isUpkeep(method) ? undefined : refusal(method, principal),
  );
  // The default's would run before an application's own gates have said who is calling.
  if (!isDefault) context.gates.push(gate);
  return wrap(next, {
    request(request, call) {
      const { principal } = call;
      if (!inForce() || isUpkeep(request.method)) return next.request(request, call);
      const failure = refusal(request.method, principal);
      if (failure) {
        // The default caps stand in front of the audit log.
        if (isDefault) reported(context, targetOf(next, request, call.server), principal, failure);
        return Promise.reject(failure);
      }
      const pending = next.request(request, call);
      tallyOf(request.method)?.hold(principal, pending);
      return pending;
    },
    start() {
      if (limits.lag !== undefined) lag.start(limits.lag);
      return next.start();
    },
    close() {
      layers.delete(limits);
      lag.stop();
      return next.close();
    },
  });
}

/** Caps what is open at once, and sheds load. Nothing is queued: a refusal has `Retry-After`. Throws UsageError. */
export function capacity(options: CapacityOptions): Middleware {
  const limits: Limits = {
    calls: capsOf(options.maxCalls, options.maxCallsPerPrincipal, '--max-calls') ?? DEFAULTS.calls,
    streams: capsOf(options.maxStreams, options.maxStreamsPerPrincipal, '--max-streams') ?? DEFAULTS.streams,
    lag: options.maxLag === undefined ? undefined : milliseconds(options.maxLag, '--max-lag'),
  };
  return (next, context) => capped(next, context, limits);
}

/** The caps of an HTTP outlet for as long as it has no `capacity`. */
export const defaultCapacity: Middleware = (next, context) => capped(next, context, DEFAULTS);
