import { type Bytes, detach } from '../json/bytes.js';
import type { Sink } from '../protocol/exchange.js';
import { idKey, type Message } from '../protocol/message.js';
import { PROGRESS_TOKEN } from '../protocol/meta.js';
import { LOG, PROGRESS } from '../protocol/methods.js';

/** A reader this far behind is slow. Up to here, a burst loses nothing. */
const SLOW = 4 * 2 ** 20;
/** A message shorter than a chunk may be a slice that pins one. */
const CHUNK = 65_536;

interface Queued {
  readonly bytes: Bytes;
  /** The key of its token, if it is progress. */
  readonly token: string | undefined;
}

/**
 * The way to one reader. A slow reader never holds up the writer: its progress is coalesced and its logs are dropped.
 * When the rest passes `room`, `onOverflow` is called and no more notifications are taken.
 */
export class Outbox {
  private queue: Set<Queued> | undefined = undefined;
  private queued = 0;
  /** The latest queued progress for each token. */
  private progress: Map<string, Queued> | undefined = undefined;
  private ending = false;

  constructor(
    private readonly sink: Sink,
    private readonly room: number,
    private readonly onOverflow: () => void,
    private readonly onDrained?: () => void,
  ) {
    sink.onDrain = this.drain.bind(this);
  }

  get congested(): boolean {
    return this.queue !== undefined;
  }

  /** `message` is what the bytes hold, if they may be shed. */
  write(bytes: Bytes, message?: Message): void {
    if (this.ending) return;
    if (this.queue) this.enqueue(this.queue, bytes, message);
    else if (!this.sink.write(bytes)) this.queue = new Set();
  }

  /** Ends after what is queued. */
  end(): void {
    this.ending = true;
    if (!this.queue?.size) this.sink.end();
  }

  destroy(): void {
    this.ending = true;
    this.queue = undefined;
    this.progress = undefined;
    this.sink.destroy();
  }

  private enqueue(queue: Set<Queued>, bytes: Bytes, message: Message | undefined): void {
    const notification = message?.kind === 'notification' ? message : undefined;
    const given = notification?.method === PROGRESS ? notification.params.get(PROGRESS_TOKEN) : undefined;
    const token = given && idKey(given);
    const slow = this.queued > SLOW;
    if (slow && notification?.method === LOG) return;
    // The newer one goes to the back, so that event ids stay in order.
    const earlier = slow && token !== undefined ? this.progress?.get(token) : undefined;
    if (earlier) this.remove(queue, earlier);
    else if (this.queued > SLOW + this.room) {
      this.onOverflow();
      if (notification || this.ending) return;
    }
    const entry = { bytes: bytes.length < CHUNK && !earlier ? detach(bytes) : bytes, token };
    queue.add(entry);
    this.queued += bytes.length;
    if (token === undefined) return;
    this.progress ??= new Map();
    this.progress.set(token, entry);
  }

  private remove(queue: Set<Queued>, entry: Queued): void {
    queue.delete(entry);
    this.queued -= entry.bytes.length;
    if (entry.token !== undefined && this.progress?.get(entry.token) === entry) this.progress.delete(entry.token);
  }

  private drain(): void {
    const { queue } = this;
    if (!queue) return;
    let open = true;
    for (const entry of queue) {
      this.remove(queue, entry);
      open = this.sink.write(entry.bytes);
      if (!open) break;
    }
    if (open) this.queue = undefined;
    if (queue.size > 0) return;
    if (this.ending) this.sink.end();
    else if (open) this.onDrained?.();
  }
}
