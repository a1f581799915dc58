import { Failure } from './errors.js';

/** Node fires a timer with any longer delay at once. */
export const LONGEST_DELAY = 2 ** 31 - 1;

type Listener = (reason: Failure) => void;

/** A one-time signal. It stands in for AbortController, which costs as much to make as a message does to parse. */
export class Cancel {
  /** Why it fired; undefined until it has. */
  reason: Failure | undefined = undefined;
  // Nearly every call has one listener, and needs no set.
  private first: Listener | undefined = undefined;
  private rest: Set<Listener> | undefined = undefined;
  private controller: AbortController | undefined = undefined;

  /** Made on first use. */
  get signal(): AbortSignal {
    if (!this.controller) {
      const controller = new AbortController();
      this.controller = controller;
      this.on((reason) => controller.abort(reason));
    }
    return this.controller.signal;
  }

  /** Calls `listener` once: when this fires, or now if it already has. */
  on(listener: Listener): void {
    if (this.reason) listener(this.reason);
    else if (!this.first && !this.rest) this.first = listener;
    else {
      this.rest ??= new Set();
      this.rest.add(listener);
    }
  }

  off(listener: Listener): void {
    if (this.first === listener) this.first = undefined;
    else this.rest?.delete(listener);
  }

  fire(reason: Failure | string = 'Cancelled'): void {
    if (this.reason) return;
    const failure = typeof reason === 'string' ? new Failure('cancelled', reason, { mayHaveRun: true }) : reason;
    this.reason = failure;
    this.first?.(failure);
    for (const listener of this.rest ?? []) listener(failure);
    this.first = undefined;
    this.rest = undefined;
  }

  /** Settles as `promise` does, or rejects when this fires. */
  race<T>(promise: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.on(reject);
      promise.then(resolve, reject).finally(() => this.off(reject));
    });
  }

  /** Waits, or rejects when this fires. */
  sleep(ms: number): Promise<void> {
    let timer: NodeJS.Timeout;
    const elapsed = new Promise<void>((resolve) => {
      timer = setTimeout(resolve, Math.min(ms, LONGEST_DELAY));
    });
    return this.race(elapsed).finally(() => clearTimeout(timer));
  }
}

/** Runs `work` under a Cancel that fires after `ms`, with a timeout that says what did not happen. */
export async function within<T>(ms: number, what: string, work: (cancel: Cancel) => Promise<T>): Promise<T> {
  const cancel = new Cancel();
  const expire = (): void => cancel.fire(new Failure('timeout', `${what} within ${ms / 1000} s`));
  const timer = setTimeout(expire, Math.min(ms, LONGEST_DELAY));
  try {
    return await cancel.race(work(cancel));
  } finally {
    clearTimeout(timer);
  }
}

/** Waits for `promise` to settle either way, but no longer than `ms`. Says whether it did. */
export function settles(promise: Promise<unknown>, ms: number): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, Math.min(ms, LONGEST_DELAY), false);
    const done = (): void => {
      clearTimeout(timer);
      resolve(true);
    };
    promise.then(done, done);
  });
}
