const FIRST = 100;

/** Waits that double with each failure in a row, up to a cap, with jitter so that many who wait do not return at once. */
export class Backoff {
  private failures = 0;

  constructor(private readonly longest: number = 5000) {}

  /** Counts a failure, and gives the milliseconds to wait. */
  next(): number {
    return Math.min(this.longest, FIRST * 2 ** this.failures++) * (0.5 + Math.random() / 2);
  }

  reset(): void {
    this.failures = 0;
  }
}
