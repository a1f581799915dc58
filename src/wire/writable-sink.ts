import type { Writable } from 'node:stream';
import type { Bytes } from '../json/bytes.js';
import type { Sink } from '../protocol/exchange.js';

/** About one pipe buffer: more than this gains nothing from waiting for the turn to end. */
const GATHER = 65_536;

/** Gathers what is written in one turn of the event loop into one system call. */
export class WritableSink implements Sink {
  onDrain: (() => void) | undefined = undefined;
  private pending = '';
  private scheduled = false;
  private full = false;

  constructor(private readonly stream: Writable) {
    stream.on('drain', () => {
      this.full = false;
      this.onDrain?.();
    });
  }

  /** The bytes that the other side has yet to take. */
  get backlog(): number {
    return this.pending.length + this.stream.writableLength;
  }

  write(bytes: Bytes): boolean {
    this.pending += bytes;
    if (this.pending.length >= GATHER) this.flush();
    else if (!this.scheduled) {
      this.scheduled = true;
      setImmediate(() => {
        this.scheduled = false;
        this.flush();
      });
    }
    return !this.full;
  }

  end(): void {
    const { pending } = this;
    this.pending = '';
    if (!this.stream.writableEnded && !this.stream.destroyed) this.stream.end(pending, 'latin1');
  }

  destroy(): void {
    this.pending = '';
    this.stream.destroy();
  }

  private flush(): void {
    const { pending, stream } = this;
    this.pending = '';
    if (pending !== '' && !stream.writableEnded && !stream.destroyed) this.full = !stream.write(pending, 'latin1');
  }
}
