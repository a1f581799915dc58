/** How many entries may come and go, beyond those that are held, before the Map is replaced. */
const TURNOVER = 64;

/**
 * A Map for entries that are soon removed. Each table that a Map outgrows points to the next, so once one is in the
 * old generation, every later call survives the young collections. Starting a new Map now and then breaks that chain.
 */
export class InFlight<K, V> {
  private map = new Map<K, V>();
  private removed = 0;

  get size(): number {
    return this.map.size;
  }

  get(key: K): V | undefined {
    return this.map.get(key);
  }

  set(key: K, value: V): void {
    this.map.set(key, value);
  }

  delete(key: K): void {
    if (!this.map.delete(key) || ++this.removed < TURNOVER + this.map.size) return;
    this.map = new Map(this.map);
    this.removed = 0;
  }

  /** A copy, so that entries may be removed on the way. */
  keys(): K[] {
    return [...this.map.keys()];
  }
}
