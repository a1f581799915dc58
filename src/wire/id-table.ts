/** More than are in flight at once on most links. */
export const SLOTS = 256;

/**
 * Values by consecutive numbers, most of which are removed soon. A Map would do, but each table that it outgrows points
 * to the next, so one old table keeps every later call alive through the young collections.
 */
export class IdTable<T> {
  size = 0;
  private readonly numbers: number[] = [];
  private readonly recent: (T | undefined)[] = [];
  /** What was still there when its slot came round again. */
  private readonly older = new Map<number, T>();

  /** `number` is new, and not negative. */
  add(number: number, value: T): void {
    const slot = number % SLOTS;
    const earlier = this.recent[slot];
    if (earlier !== undefined) this.older.set(this.numbers[slot] as number, earlier);
    this.numbers[slot] = number;
    this.recent[slot] = value;
    this.size++;
  }

  get(number: number): T | undefined {
    return number >= 0 && this.numbers[number % SLOTS] === number
      ? this.recent[number % SLOTS]
      : this.older.get(number);
  }

  delete(number: number): void {
    if (this.get(number) === undefined) return;
    this.size--;
    if (!this.older.delete(number)) this.recent[number % SLOTS] = undefined;
  }

  keys(): number[] {
    return [...this.older.keys(), ...this.numbers.filter((_number, slot) => this.recent[slot] !== undefined)];
  }
}
