/** Streams that a legacy client can resume with `Last-Event-ID`. */
import { type Bytes, detach } from '../json/bytes.js';
import { Failure } from '../protocol/errors.js';
import { encode, type Message, withId } from '../protocol/message.js';
import { COMMENT, event } from '../wire/events.js';
import type { Reply } from './reply.js';

const RECENT_BYTES = 2 ** 20;
const MAX_AGE = 300_000;
/** What keeping an event costs beside its text. */
const OVERHEAD = 128;
const NOTHING = '' as Bytes;
const TOO_LARGE = new Failure('unavailable', 'The response was cut off, and was too large to keep for resumption', {
  mayHaveRun: true,
});

interface Kept {
  readonly stream: ResumableStream;
  readonly number: number;
  readonly bytes: Bytes;
  readonly at: number;
}

/** Events, oldest first, bounded by bytes and age. The newest always stays. */
class Shelf {
  private readonly events = new Set<Kept>();
  private size = 0;

  constructor(private readonly limit: number) {}

  add(kept: Kept): void {
    this.events.add(kept);
    this.size += kept.bytes.length + OVERHEAD;
    this.dropWhile((oldest) => this.size > this.limit && oldest !== kept);
  }

  dropWhile(test: (oldest: Kept) => boolean): void {
    for (const kept of this.events) {
      if (!test(kept)) break;
      this.events.delete(kept);
      this.size -= kept.bytes.length + OVERHEAD;
      kept.stream.forget(kept);
    }
  }
}

/** The latest events of one session. */
export class ReplayBuffer {
  readonly streams = new Map<number, ResumableStream>();
  /** Notifications, and whatever has been written to a connection once. */
  readonly recent = new Shelf(RECENT_BYTES);
  /** Responses and asks that found no connection. They are apart, so that no flood of notifications pushes them out. */
  readonly owed: Shelf;
  private count = 0;

  constructor(maxMessage: number) {
    this.owed = new Shelf(Math.max(maxMessage, RECENT_BYTES));
  }

  next(): number {
    return ++this.count;
  }

  expire(now: number): void {
    for (const shelf of [this.recent, this.owed]) shelf.dropWhile(({ at }) => now - at >= MAX_AGE);
  }

  /** The stream that an event id names, and the event's number. */
  find(id: string): [ResumableStream, number] | undefined {
    const [, key, number] = /^(\d+)-(\d+)(?:-\d+)?$/.exec(id) ?? [];
    const stream = this.streams.get(Number(key));
    return stream && [stream, Number(number)];
  }
}

/** The events of one POST, or of the GET stream, across as many connections as it takes. */
export class ResumableStream {
  private readonly key: number;
  private readonly kept = new Set<Kept>();
  private finished = false;
  private reply: Reply | undefined = undefined;
  /** No event up to this number still waits for its first connection. */
  private written = 0;

  constructor(private readonly buffer: ReplayBuffer) {
    this.key = buffer.next();
    buffer.streams.set(this.key, this);
  }

  get connected(): boolean {
    return this.reply !== undefined && !this.reply.ended;
  }

  /** Whether a client that has event `after` has had all that there will be. */
  endedAt(after: number): boolean {
    return this.finished && this.since(after).length === 0;
  }

  /** Moves to a new connection, and sends what came after event `after`. `prime` gives the client an id at once. */
  attach(reply: Reply, prime: boolean, after: number = this.written): void {
    this.reply?.end();
    this.reply = reply;
    this.written = this.buffer.next();
    // The last part only makes the id unique.
    reply.write(prime ? (`id: ${this.key}-${after}-${this.written}\nretry: 500\ndata: \n\n` as Bytes) : COMMENT);
    for (const { bytes } of this.since(after)) reply.write(bytes);
    if (this.finished) this.finish();
  }

  send(message: Message): void {
    const { buffer, connected } = this;
    const number = buffer.next();
    const id = `${this.key}-${number}`;
    const bytes = event(encode(message), id);
    if (connected) {
      this.reply?.write(bytes, message);
      this.written = number;
    }
    if (!connected && message.kind !== 'notification') this.keep(buffer.owed, number, bytes);
    else if (bytes.length <= RECENT_BYTES) this.keep(buffer.recent, number, bytes);
    else if (message.kind === 'response') {
      this.keep(buffer.recent, number, event(encode(withId(TOO_LARGE.toResponse(), message.id)), id));
    }
  }

  finish(): void {
    this.finished = true;
    this.reply?.end();
    this.reply = undefined;
    // A client that was given an id comes back with it, and is told that the stream is over.
    if (this.kept.size === 0) this.keep(this.buffer.recent, 0, NOTHING);
  }

  forget(kept: Kept): void {
    this.kept.delete(kept);
    if (this.finished && this.kept.size === 0) this.buffer.streams.delete(this.key);
  }

  private since(after: number): Kept[] {
    return [...this.kept].filter(({ number }) => number > after);
  }

  private keep(shelf: Shelf, number: number, bytes: Bytes): void {
    const own = bytes.length > RECENT_BYTES ? bytes : detach(bytes);
    const kept = { stream: this, number, bytes: own, at: performance.now() };
    this.kept.add(kept);
    shelf.add(kept);
  }
}
