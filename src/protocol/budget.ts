/** One request body's part of a Budget. */
export interface Holder {
  /** It was told to wait, and may now read on. */
  resume(): void;
}

/**
 * Bounds the bytes of request bodies that are held at once. Past the limit, one body at a time is let through, so that
 * half-read ones cannot block each other for good. The bound is thus the limit plus one message.
 */
export class Budget {
  private readonly held = new Map<Holder, number>();
  private readonly waiting = new Set<Holder>();
  private favored: Holder | undefined = undefined;
  private total = 0;

  constructor(readonly limit: number) {}

  /** Counts `bytes` as all that `holder` now holds. False asks it to wait for `resume`. */
  hold(holder: Holder, bytes: number, finished: boolean): boolean {
    this.total += bytes - (this.held.get(holder) ?? 0);
    this.held.set(holder, bytes);
    if (this.total <= this.limit) return true;
    this.favored ??= holder;
    if (finished || this.favored === holder) return true;
    this.waiting.add(holder);
    return false;
  }

  /** May be called again. */
  release(holder: Holder): void {
    this.total -= this.held.get(holder) ?? 0;
    this.held.delete(holder);
    this.waiting.delete(holder);
    if (this.favored === holder || this.total <= this.limit) this.favored = undefined;
    for (const next of this.waiting) {
      if (this.favored) break;
      if (this.total > this.limit) this.favored = next;
      this.waiting.delete(next);
      next.resume();
    }
  }
}
