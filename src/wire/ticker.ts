/** What a Ticker calls. `now` is in milliseconds, on a clock that only goes forward. */
export interface Ticked {
  tick(now: number): void;
}

/** A place in a Ticker's ring. */
export class Watch<T extends Ticked = Ticked> {
  previous: Watch<T> = this;
  next: Watch<T> = this;

  constructor(readonly target: T | undefined) {}

  /** May be called again. */
  stop(): void {
    this.previous.next = this.next;
    this.next.previous = this.previous;
    this.previous = this;
    this.next = this;
  }
}

/** One timer for any number of deadlines. A call that ends before the next tick never reads the clock. */
export class Ticker<T extends Ticked = Ticked> {
  private readonly ring = new Watch<T>(undefined);
  private timer: NodeJS.Timeout | undefined = undefined;

  constructor(readonly period: number) {}

  get empty(): boolean {
    return this.ring.next === this.ring;
  }

  watch(target: T): Watch<T> {
    const watch = new Watch(target);
    watch.previous = this.ring.previous;
    watch.next = this.ring;
    watch.previous.next = watch;
    this.ring.previous = watch;
    this.timer ??= setInterval(() => this.sweep(), this.period).unref();
    return watch;
  }

  /** Each target that is still watched when its turn comes, oldest first. */
  *targets(): Generator<T> {
    const watches: Watch<T>[] = [];
    for (let watch = this.ring.next; watch !== this.ring; watch = watch.next) watches.push(watch);
    for (const watch of watches) if (watch.next !== watch) yield watch.target as T;
  }

  private sweep(): void {
    if (this.empty) {
      clearInterval(this.timer);
      this.timer = undefined;
    }
    const now = performance.now();
    for (const target of this.targets()) target.tick(now);
  }
}
