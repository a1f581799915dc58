/** Whose ask is it? A legacy server on stdio does not say, and a guess could show it to the wrong client. */
import type { Cancel } from '../protocol/cancel.js';
import { Code } from '../protocol/errors.js';
import { errorResponse, type Request, type Response } from '../protocol/message.js';
import { nameKey } from '../protocol/methods.js';
import type { Flight } from './flight.js';

/** How long a tool that has not been seen to the end has the server to itself. Most that ask do so at once. */
const TRIAL = 500;
/** A cancelled call may still ask for this long. */
const GRACE = 1000;
/** How long an ask waits for the other calls to end; less when there are asks enough to have blocked them all. */
const PATIENCE = { busy: 30_000, blocked: 2000 };
const MAX_TOOLS = 10_000;

interface Orphan {
  readonly ask: Request;
  readonly cancel: Cancel;
  readonly resolve: (response: Response | Promise<Response>) => void;
  candidates: Flight[];
  timer: NodeJS.Timeout | undefined;
}

function toolOf({ first }: Flight): string {
  return `${first.method} ${first.params.get(nameKey(first.method) ?? '')?.string?.slice(0, 256)}`;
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

  /** Calls `go` when the flight may run: at its start, and after each time that it was parked. */
  admit(flight: Flight, go: () => void): void {
    const start = (): void => {
      this.queue.delete(flight);
      if (!flight.landed) this.flights.add(flight);
      go();
    };
    const tool = toolOf(flight);
    if (this.asks.get(tool) === false || flight.landed) {
      start();
      return;
    }
    this.queue.set(flight, start);
    if (!this.asks.has(tool)) {
      setTimeout(() => {
        if (this.asks.get(tool)) return;
        this.queue.get(flight)?.();
        this.yieldTurn(flight);
      }, TRIAL).unref();
    }
    this.advance();
  }

  /** The server said whose ask it was, so the tool needs no turns. */
  named(flight: Flight): void {
    if (!this.asks.get(toolOf(flight))) this.learn(flight, false);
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
      for (const orphan of this.orphans) this.narrow(orphan);
      this.yieldTurn(flight);
    };
    if (flight.cancel.reason && this.flights.has(flight)) setTimeout(gone, GRACE).unref();
    else {
      if (!flight.cancel.reason && !this.asks.has(toolOf(flight))) this.learn(flight, false);
      gone();
    }
  }

  /** Answers an ask that came with no call. */
  attribute(ask: Request, cancel: Cancel): Promise<Response> {
    return new Promise((resolve) => {
      const all = [...this.flights];
      const running = all.filter((flight) => !flight.parked);
      const orphan: Orphan = { ask, cancel, resolve, candidates: running.length > 0 ? running : all, timer: undefined };
      this.orphans.add(orphan);
      const blocked = this.orphans.size >= orphan.candidates.length;
      orphan.timer = setTimeout(() => this.giveUp(), blocked ? PATIENCE.blocked : PATIENCE.busy).unref();
      cancel.on(() => this.refuse(orphan, 'it was withdrawn'));
      this.narrow(orphan);
    });
  }

  private learn(flight: Flight, asks: boolean): void {
    if (this.asks.size >= MAX_TOOLS) this.asks.clear();
    this.asks.set(structuredClone(toolOf(flight)), asks);
  }

  private advance(): void {
    for (const [flight, start] of this.queue) {
      if (this.asks.get(toolOf(flight)) !== false) {
        if (this.holder) continue;
        this.holder = flight;
      }
      start();
    }
  }

  private narrow(orphan: Orphan): void {
    orphan.candidates = orphan.candidates.filter((flight) => this.flights.has(flight));
    const [last] = orphan.candidates;
    if (orphan.candidates.every((flight) => flight.landed))
      this.refuse(orphan, 'no call is in flight that it could be for');
    else if (last && orphan.candidates.length === 1) {
      this.learn(last, true);
      this.settle(orphan, last.adopt(orphan.ask, orphan.cancel));
    }
  }

  /** The oldest ask has waited long enough. Its candidates take turns from now on, so that it does not happen twice. */
  private giveUp(): void {
    const [oldest] = this.orphans;
    if (!oldest) return;
    const { candidates } = oldest;
    for (const flight of candidates) this.learn(flight, true);
    // All at once: a call that ends on one refusal would make the next ask seem to be the other's.
    for (const orphan of this.orphans) {
      if (orphan.candidates.some((flight) => candidates.includes(flight))) {
        this.refuse(orphan, `${candidates.length} calls are in flight, and it does not say which one it is for`);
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
