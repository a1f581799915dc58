import { hash, randomUUID } from 'node:crypto';
import { canonical } from '../json/canonical.js';
import { Json } from '../json/json.js';
import type { Request } from '../protocol/message.js';
import type { Flight } from './flight.js';

/** How long a person has to answer. */
const EXPIRY = 600_000;
const MAX_PARKED = 1000;

function digest({ method, params }: Request): string {
  return hash('sha256', method + canonical(params.without(['_meta', 'requestState', 'inputResponses'])));
}

/** Calls that wait for a client's answers. One Parking serves one principal, so no one else's state is ever found. */
export class Parking {
  private readonly parked = new Map<string, { flight: Flight; timer: NodeJS.Timeout }>();

  constructor(private readonly instance: string) {}

  get size(): number {
    return this.parked.size;
  }

  /** Gives the result that asks the client for input. Its `requestState` is random, and good for one retry. */
  park(flight: Flight): Json {
    const requestState = `${this.instance}.${randomUUID()}`;
    if (this.parked.size >= MAX_PARKED) this.expire(this.parked.keys().next().value as string);
    this.parked.set(requestState, { flight, timer: setTimeout(() => this.expire(requestState), EXPIRY).unref() });
    return Json.object({ resultType: 'input_required', inputRequests: flight.inputRequests, requestState });
  }

  /** The flight that a retry continues. A retry with other params finds nothing, and spoils nothing. */
  claim(retry: Request): Flight | undefined {
    const state = retry.params.get('requestState')?.string ?? '';
    const flight = this.parked.get(state)?.flight;
    return flight && digest(flight.first) === digest(retry) ? this.remove(state) : undefined;
  }

  clear(): void {
    for (const state of this.parked.keys()) this.remove(state);
  }

  private expire(state: string): void {
    this.remove(state)?.cancel.fire('The client did not answer');
  }

  private remove(state: string): Flight | undefined {
    const entry = this.parked.get(state);
    clearTimeout(entry?.timer);
    this.parked.delete(state);
    return entry?.flight;
  }
}
