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
  bytes: Bytes;
}

/**
 * The way to one reader. A slow reader never holds up the writer: its progress is coalesced, its logs are dropped,
 * and when the rest passes `room`, `onOverflow` is called.
 */
export class Outbox {
  private queue: Queued[] | undefined = undefined;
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
    sink.onDrain = () => this.drain();
  }

  get congested(): boolean {
    return this.queue !== undefined;
  }

  /** `message` is what the bytes hold, if they may be shed. */
  write(bytes: Bytes, message?: Message): void {
    if (this.ending) return;
    if (this.queue) this.enqueue(this.queue, bytes, message);
    else if (!this.sink.write(bytes)) this.queue = [];
  }

  /** Ends after what is queued. */
  end(): void {
    this.ending = true;
    if (!this.queue?.length) this.sink.end();
  }

  destroy(): void {
    this.ending = true;
    this.queue = undefined;
    this.progress = undefined;
    this.sink.destroy();
  }

  private enqueue(queue: Queued[], bytes: Bytes, message: Message | undefined): void {
    const notification = message?.kind === 'notification' ? message : undefined;
    const token = notification?.method === PROGRESS ? notification.params.get(PROGRESS_TOKEN) : undefined;
    const slow = this.queued > SLOW;
    if (slow && notification?.method === LOG) return;
    const earlier = slow && token ? this.progress?.get(idKey(token)) : undefined;
    const entry = earlier ?? { bytes: '' as Bytes };
    const overflows = !earlier && this.queued > SLOW + this.room;
    this.queued += bytes.length - entry.bytes.length;
    entry.bytes = bytes.length < CHUNK && !earlier ? detach(bytes) : bytes;
    if (earlier) return;
    queue.push(entry);
    if (token) {
      this.progress ??= new Map();
      this.progress.set(idKey(token), entry);
    }
    if (overflows) this.onOverflow();
  }

  private drain(): void {
    const { queue } = this;
    if (!queue) return;
    this.progress = undefined;
    let sent = 0;
    let open = true;
    while (open && sent < queue.length) {
      const { bytes } = queue[sent++] as Queued;
      this.queued -= bytes.length;
      open = this.sink.write(bytes);
    }
    this.queue = open ? undefined : queue.slice(sent);
    if (sent < queue.length) return;
    if (this.ending) this.sink.end();
    else if (open) this.onDrained?.();
  }
}
