/** Streams that a legacy client can resume with `Last-Event-ID`. */
import { type Bytes, detach } from '../json/bytes.js';
import { Failure } from '../protocol/errors.js';
import { encode, type Message, withId } from '../protocol/message.js';
import { COMMENT, event } from '../wire/events.js';
import type { Reply } from './reply.js';

const MAX_BYTES = 2 ** 20;
const MAX_AGE = 300_000;
const TOO_LARGE = new Failure('unavailable', 'The response was cut off, and was too large to keep for resumption', {
  mayHaveRun: true,
});

interface Kept {
  readonly stream: ResumableStream;
  readonly number: number;
  readonly bytes: Bytes;
  readonly at: number;
}

/** The latest events of one session, bounded by bytes and age. The newest is kept whatever its size. */
export class ReplayBuffer {
  readonly streams = new Map<number, ResumableStream>();
  private readonly events = new Set<Kept>();
  private bytes = 0;
  private count = 0;

  next(): number {
    return ++this.count;
  }

  keep(stream: ResumableStream, number: number, bytes: Bytes): void {
    this.events.add({ stream, number, bytes: detach(bytes), at: performance.now() });
    this.bytes += bytes.length;
    stream.kept++;
    // A large response that waits for its client must not be pushed out by the small events after it.
    for (const kept of this.events) {
      if (this.bytes <= MAX_BYTES + this.largest(bytes.length) || kept.number === number) break;
      this.drop(kept);
    }
  }

  expire(now: number): void {
    for (const kept of this.events) {
      if (now - kept.at < MAX_AGE) break;
      this.drop(kept);
    }
  }

  since(stream: ResumableStream, number: number): Bytes[] {
    return [...this.events].filter((kept) => kept.stream === stream && kept.number > number).map((kept) => kept.bytes);
  }

  /** The stream that an event id names, and the event's number. */
  find(id: string): [ResumableStream, number] | undefined {
    const [, key, number] = /^(\d+)-(\d+)$/.exec(id) ?? [];
    const stream = this.streams.get(Number(key));
    return stream && [stream, Number(number)];
  }

  private allowance = 0;

  private largest(latest: number): number {
    if (latest > MAX_BYTES) this.allowance = latest;
    return this.allowance;
  }

  private drop(kept: Kept): void {
    this.events.delete(kept);
    this.bytes -= kept.bytes.length;
    if (kept.bytes.length === this.allowance) this.allowance = 0;
    if (--kept.stream.kept === 0 && kept.stream.finished) this.streams.delete(kept.stream.key);
  }
}

/** The events of one POST, or of the GET stream, across as many connections as it takes. */
export class ResumableStream {
  readonly key: number;
  /** How many of its events the buffer holds. */
  kept = 0;
  finished = false;
  private reply: Reply | undefined = undefined;
  /** The number of the last event that went onto a connection. */
  private written = 0;

  constructor(private readonly buffer: ReplayBuffer) {
    this.key = buffer.next();
    buffer.streams.set(this.key, this);
  }

  get connected(): boolean {
    return this.reply !== undefined && !this.reply.ended;
  }

  /** Moves to a new connection, and sends what came after event `after`. `prime` gives the client an id at once. */
  attach(reply: Reply, prime: boolean, after: number = this.written): void {
    this.reply?.end();
    this.reply = reply;
    reply.write(prime ? (`id: ${this.key}-${after}\nretry: 500\ndata: \n\n` as Bytes) : COMMENT);
    for (const bytes of this.buffer.since(this, after)) reply.write(bytes);
    this.written = this.buffer.next();
    if (this.finished) reply.end();
  }

  send(message: Message): void {
    const number = this.buffer.next();
    const id = `${this.key}-${number}`;
    const bytes = event(encode(message), id);
    const { connected } = this;
    if (connected) {
      this.reply?.write(bytes, message);
      this.written = number;
    }
    if (!connected || bytes.length <= MAX_BYTES) this.buffer.keep(this, number, bytes);
    else if (message.kind === 'response') {
      this.buffer.keep(this, number, event(encode(withId(TOO_LARGE.toResponse(), message.id)), id));
    }
  }

  finish(): void {
    this.finished = true;
    this.reply?.end();
    this.reply = undefined;
    if (this.kept === 0) this.buffer.streams.delete(this.key);
  }
}
