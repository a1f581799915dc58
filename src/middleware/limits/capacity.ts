import { Failure, UsageError } from '../../protocol/errors.js';
import { LISTEN } from '../../protocol/methods.js';
import { type Middleware, type Principal, wrap } from '../../protocol/service.js';
import { type Duration, milliseconds } from '../../protocol/units.js';
import { refusingGate } from '../refusals.js';
import { isUpkeep } from '../target.js';

export interface CapacityOptions {
  /** The most requests in flight. More get 503. */
  maxCalls?: number | undefined;
  /** The same for one principal. More get 429. */
  maxCallsPerPrincipal?: number | undefined;
  /** The most open `subscriptions/listen` streams. More get 503. */
  maxStreams?: number | undefined;
  /** The same for one principal. More get 429. */
  maxStreamsPerPrincipal?: number | undefined;
  /** While the event loop keeps running this late, new requests get 503. */
  maxLag?: Duration | undefined;
}

const RETRY = { headers: { 'retry-after': '1' } };
const SAMPLE_EVERY = 50;

function limit(value: number | undefined, option: string): number {
  if (value === undefined) return Infinity;
  if (Number.isInteger(value) && value > 0) return value;
  throw new UsageError(`${option} takes a whole number above zero`);
}

/** What is open, in all and by principal. */
class Tally {
  private total = 0;
  private readonly counts = new Map<string, number>();

  constructor(
    private readonly what: string,
    private readonly most: number,
    private readonly mostEach: number,
  ) {}

  refusal({ id }: Principal): Failure | undefined {
    if ((this.counts.get(id) ?? 0) >= this.mostEach) {
      return new Failure('rate-limited', `A caller may have ${this.mostEach} ${this.what} open; try again`, RETRY);
    }
    if (this.total < this.most) return undefined;
    return new Failure('overloaded', `The server has its limit of ${this.most} ${this.what} open; try again`, RETRY);
  }

  add({ id }: Principal, change: 1 | -1): void {
    this.total += change;
    if (this.mostEach === Infinity) return;
    const count = (this.counts.get(id) ?? 0) + change;
    if (count === 0) this.counts.delete(id);
    else this.counts.set(id, count);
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

/** Caps what is open at once, and sheds load. Nothing is queued: a refusal has `Retry-After`. Throws UsageError. */
export function capacity(options: CapacityOptions): Middleware {
  const maxCalls = limit(options.maxCalls, '--max-calls');
  const callsEach = limit(options.maxCallsPerPrincipal, '--max-calls-per-principal');
  const maxStreams = limit(options.maxStreams, '--max-streams');
  const streamsEach = limit(options.maxStreamsPerPrincipal, '--max-streams-per-principal');
  const maxLag = options.maxLag === undefined ? undefined : milliseconds(options.maxLag, '--max-lag');
  return (next, context) => {
    const calls = new Tally('calls', maxCalls, callsEach);
    const streams = new Tally('streams', maxStreams, streamsEach);
    const lag = new Lag();
    const tallyOf = (method: string): Tally => (method === LISTEN ? streams : calls);

    function refusal(method: string, principal: Principal): Failure | undefined {
      if (lag.high) return new Failure('overloaded', 'The server is overloaded; try again', RETRY);
      return tallyOf(method).refusal(principal);
    }

    context.gates.push(
      refusingGate(
        next,
        context,
        () => true,
        ({ method }, { principal }) => (isUpkeep(method) ? undefined : refusal(method, principal)),
      ),
    );
    return wrap(next, {
      async request(request, call) {
        if (isUpkeep(request.method)) return next.request(request, call);
        const failure = refusal(request.method, call.principal);
        if (failure) throw failure;
        const tally = tallyOf(request.method);
        tally.add(call.principal, 1);
        try {
          return await next.request(request, call);
        } finally {
          tally.add(call.principal, -1);
        }
      },
      start() {
        if (maxLag !== undefined) lag.start(maxLag);
        return next.start();
      },
      close() {
        lag.stop();
        return next.close();
      },
    });
  };
}
