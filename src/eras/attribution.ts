/** Whose ask is it? A legacy server on stdio does not say, and a guess could show it to the wrong client. */
import type { Cancel } from '../protocol/cancel.js';
import { Code } from '../protocol/errors.js';
import { errorResponse, type Request, type Response } from '../protocol/message.js';
import type { Flight } from './flight.js';

/** How long a tool that has not been seen to the end has the server to itself. Most that ask do so at once. */
const TRIAL = 1000;
/** A cancelled call may still ask for this long. */
const GRACE = 1000;
/** How long an ask waits for the other calls to end; less when there are asks enough to have blocked them all. */
const PATIENCE = { busy: 30_000, blocked: 2000 };
const MAX_TOOLS = 10_000;

interface Orphan {
  readonly ask: Request;
  readonly resolve: (response: Response | Promise<Response>) => void;
  readonly cancel: Cancel;
  readonly candidates: Set<Flight>;
  timer: NodeJS.Timeout;
  hurried: boolean;
}

/**
 * Finds an ask's call by elimination: the asker is blocked, so the other calls end, and the last one left is it.
 * Two that ask at once could not be told apart, so tools that ask take turns. Other tools take no lock.
 */
export class Attribution {
  private readonly flights = new Set<Flight>();
  private readonly orphans = new Set<Orphan>();
  /** Whether each tool that has been seen asks without saying for whom. */
  private readonly asks = new Map<string, boolean>();
  private readonly queue = new Map<Flight, () => void>();
  private holder: Flight | undefined = undefined;
  /** When the last cancelled call that could still ask no longer can. */
  private quietAt = 0;

  /** Whether any call but `flight` could be taken for the maker of its asks. */
  contended(flight: Flight): boolean {
    return this.mayAsk(flight) && (this.flights.size > 1 || this.queue.size > 0);
  }

  /** Calls `go` when the flight may run: at its start, and after each time that it was parked. */
  admit(flight: Flight, go: () => void): void {
    const start = (): void => {
      this.queue.delete(flight);
      if (!flight.landed) this.flights.add(flight);
      go();
    };
    if (!this.mayAsk(flight) || flight.landed) start();
    else if (this.quietAt <= performance.now()) this.enqueue(flight, start);
    // Only for the calls that are cancelled by now, so that a run of cancellations cannot hold it for ever.
    else setTimeout(() => this.enqueue(flight, start), this.quietAt - performance.now() + 1);
  }

  /** The server said whose ask it was, so the tool needs no turns. */
  named(flight: Flight): void {
    if (!this.asks.get(flight.tool)) this.learn(flight, false);
    this.yieldTurn(flight);
  }

  yieldTurn(flight: Flight): void {
    if (this.holder === flight) this.holder = undefined;
    this.advance();
  }

  landed(flight: Flight): void {
    this.queue.get(flight)?.();
    const gone = (): void => {
      this.flights.delete(flight);
      this.yieldTurn(flight);
    };
    if (!flight.cancel.reason && !this.asks.has(flight.tool)) this.learn(flight, false);
    // A cancelled call did not show that it was not blocked, so it is never eliminated.
    const suspect = flight.cancel.reason !== undefined && this.flights.has(flight);
    for (const orphan of this.orphans) {
      if (!suspect) orphan.candidates.delete(flight);
      this.narrow(orphan);
    }
    if (suspect && this.mayAsk(flight)) {
      this.quietAt = performance.now() + GRACE;
      setTimeout(gone, GRACE);
    } else gone();
  }

  /** Answers an ask that came with no call. */
  attribute(ask: Request, cancel: Cancel): Promise<Response> {
    return new Promise((resolve) => {
      const running = [...this.flights].filter((flight) => !flight.blocked);
      const candidates = new Set(running.length > 0 ? running : this.flights);
      const timer = setTimeout(() => this.giveUp(orphan), PATIENCE.busy).unref();
      const orphan: Orphan = { ask, cancel, resolve, candidates, timer, hurried: false };
      this.orphans.add(orphan);
      cancel.on(() => this.refuse(orphan, 'it was withdrawn'));
      this.narrow(orphan);
    });
  }

  private mayAsk(flight: Flight): boolean {
    return this.asks.get(flight.tool) !== false;
  }

  private learn(flight: Flight, asks: boolean): void {
    if (this.asks.size >= MAX_TOOLS) this.asks.clear();
    const freed = !asks && this.mayAsk(flight);
    this.asks.set(structuredClone(flight.tool), asks);
    if (freed) for (const [waiting, start] of this.queue) if (!this.mayAsk(waiting)) start();
  }

  private enqueue(flight: Flight, start: () => void): void {
    if (flight.landed || !this.mayAsk(flight)) {
      start();
      return;
    }
    this.queue.set(flight, start);
    if (!this.asks.has(flight.tool)) setTimeout(() => this.endTrial(flight), TRIAL).unref();
    this.advance();
  }

  private endTrial(flight: Flight): void {
    if (this.asks.get(flight.tool)) return;
    this.queue.get(flight)?.();
    this.yieldTurn(flight);
  }

  private advance(): void {
    const [next] = this.holder ? [] : this.queue;
    if (!next) return;
    const [flight, start] = next;
    this.holder = flight;
    start();
  }

  private narrow(orphan: Orphan): void {
    const live = [...orphan.candidates].filter((flight) => !flight.landed);
    const [last] = live;
    if (!last) this.refuse(orphan, 'no call is in flight that it could be for');
    else if (orphan.candidates.size === 1) {
      this.learn(last, true);
      this.settle(orphan, last.adopt(orphan.ask, orphan.cancel));
    } else if (!orphan.hurried && this.orphans.size >= live.length) {
      orphan.hurried = true;
      clearTimeout(orphan.timer);
      orphan.timer = setTimeout(() => this.giveUp(orphan), PATIENCE.blocked).unref();
    }
  }

  /** An ask has waited long enough. Its candidates take turns from now on, so that it does not happen twice. */
  private giveUp({ candidates }: Orphan): void {
    for (const flight of candidates) this.learn(flight, true);
    // All at once: a call that ends on one refusal would make the next ask seem to be the other's.
    for (const orphan of this.orphans) {
      if ([...orphan.candidates].some((flight) => candidates.has(flight))) {
        this.refuse(orphan, `${candidates.size} calls are in flight, and it does not say which one it is for`);
      }
    }
  }

  private refuse(orphan: Orphan, why: string): void {
    this.settle(orphan, errorResponse(Code.internal, `${orphan.ask.method} cannot be passed to a client: ${why}`));
  }

  private settle(orphan: Orphan, response: Response | Promise<Response>): void {
    clearTimeout(orphan.timer);
    this.orphans.delete(orphan);
    orphan.resolve(response);
  }
}
