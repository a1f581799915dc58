import { type Bytes, fromText, toText } from '../json/bytes.js';
import type { Sink } from '../protocol/exchange.js';

/** The store cuts off a subscriber that falls far behind, so only a few chunks of a tunnel are ever under way. */
const CHUNK = 65_536;
const WINDOW = 2 * CHUNK;

/** A frame is its tunnel's id, its flags and its payload, with spaces between. */
export const Flag = { opens: 1, more: 2, ends: 4, acknowledges: 8, breaks: 16, refuses: 32 } as const;

/** `ended`: by the other side, after its last message. `undelivered`: the other replica saw nothing of it. */
export type Ending = 'ended' | 'broken' | 'undelivered';

/** A message of a tunnel that starts with a line of JSON. */
export function withHead(head: unknown, body = ''): Bytes {
  return `${fromText(JSON.stringify(head))}\n${body}` as Bytes;
}

export function splitHead<Head>(message: Bytes): [Head, Bytes] {
  const end = message.indexOf('\n');
  return [JSON.parse(toText(message.slice(0, end) as Bytes)), message.slice(end + 1) as Bytes];
}

/** Whole messages in order, both ways, between two replicas. Each `write` is one message. */
export class Tunnel implements Sink {
  onDrain: (() => void) | undefined = undefined;
  onMessage: (message: Bytes) => void = () => {};
  /** Called once, unless this side ended it. */
  onClose: (ending: Ending) => void = () => {};
  private queue: string[] = [];
  private queued = 0;
  private unacknowledged = 0;
  private owed = 0;
  private partial = '';
  private paused = false;
  private scheduled = false;
  private full = false;
  private ending = false;
  private closed = false;

  /** `opens` is true on the side that starts it. */
  constructor(
    private opens: boolean,
    private readonly transmit: (flags: number, payload: string) => void,
    private readonly onGone: () => void,
  ) {}

  write(bytes: Bytes): boolean {
    if (this.closed || this.ending) return true;
    this.queue.push(bytes);
    this.queued += bytes.length;
    this.flushSoon();
    this.full = this.queued > WINDOW;
    return !this.full;
  }

  end(): void {
    this.ending = true;
    this.flushSoon();
  }

  destroy(): void {
    if (!this.closed && !this.opens) this.transmit(Flag.breaks, '');
    this.forget();
  }

  /** While it is paused, the other side soon stops sending. */
  pause(paused: boolean): void {
    this.paused = paused;
    if (paused || this.owed < CHUNK || this.closed) return;
    this.transmit(Flag.acknowledges, `${this.owed}`);
    this.owed = 0;
  }

  receive(flags: number, payload: string): void {
    if (flags & (Flag.breaks | Flag.refuses)) this.close(flags & Flag.refuses ? 'undelivered' : 'broken');
    else if (flags & Flag.acknowledges) {
      this.unacknowledged -= Number(payload);
      this.flush();
    } else {
      const message = this.partial + payload;
      this.partial = flags & Flag.more ? message : '';
      this.owed += payload.length;
      if (!(flags & Flag.more) && message !== '') this.onMessage(message as Bytes);
      if (flags & Flag.ends) this.close('ended');
      else this.pause(this.paused);
    }
  }

  /** The other side knows already, or cannot be told. */
  close(ending: Ending): void {
    if (this.closed) return;
    this.forget();
    this.onClose(ending);
  }

  private forget(): void {
    this.closed = true;
    this.queue = [];
    this.onGone();
  }

  /** Not at once, so that a last message and the end share a frame. */
  private flushSoon(): void {
    if (this.scheduled) return;
    this.scheduled = true;
    queueMicrotask(() => {
      this.scheduled = false;
      this.flush();
    });
  }

  private flush(): void {
    while (!this.closed && this.unacknowledged < WINDOW && (this.queue.length > 0 || this.ending)) {
      const message = this.queue.shift() ?? '';
      const more = message.length > CHUNK;
      if (more) this.queue.unshift(message.slice(CHUNK));
      const chunk = message.slice(0, CHUNK);
      const ends = this.ending && this.queue.length === 0;
      this.queued -= chunk.length;
      this.unacknowledged += chunk.length;
      this.transmit((this.opens ? Flag.opens : 0) | (more ? Flag.more : 0) | (ends ? Flag.ends : 0), chunk);
      this.opens = false;
      if (ends) this.forget();
    }
    if (!this.full || this.queued > CHUNK || this.closed) return;
    this.full = false;
    this.onDrain?.();
  }
}
