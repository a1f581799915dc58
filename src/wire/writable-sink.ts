import type { Writable } from 'node:stream';
import type { Bytes } from '../json/bytes.js';
import type { Sink } from '../protocol/exchange.js';

/** About one pipe buffer: more than this gains nothing from waiting for the turn to end. */
const GATHER = 65_536;
/** Node copies whatever it is given, so more than this is handed over a piece at a time. */
export const PIECE = 2 ** 18;

/** Gathers what is written in one turn of the event loop into one system call. */
export class WritableSink implements Sink {
  onDrain: (() => void) | undefined = undefined;
  private pending = '';
  private scheduled = false;
  private full = false;
  /** What is left of a long write. It goes before `pending`. */
  private rest = '';
  private ending = false;

  /** `isAlone` says that nothing else is under way to gather a write with, so that it need not wait. */
  constructor(
    private readonly stream: Writable,
    private readonly isAlone?: () => boolean,
  ) {
    stream.on('drain', () => {
      this.full = false;
      if (this.rest !== '') this.pump();
      if (!this.full) this.onDrain?.();
    });
  }

  /** The bytes that the other side has yet to take. */
  get backlog(): number {
    return this.rest.length + this.pending.length + this.stream.writableLength;
  }

  write(bytes: Bytes): boolean {
    // Joined to what came before it, a long string would be copied whole.
    if (bytes.length >= GATHER) this.flush();
    this.pending += bytes;
    if (this.pending.length >= GATHER || (!this.scheduled && this.isAlone?.())) this.flush();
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
    this.ending = true;
    this.flush();
  }

  destroy(): void {
    this.pending = '';
    this.rest = '';
    this.stream.destroy();
  }

  private flush(): void {
    if (this.rest === '') this.pump();
  }

  private pump(): void {
    const { stream } = this;
    do {
      const text = this.rest || this.pending;
      if (this.rest === '') this.pending = '';
      if (stream.writableEnded || stream.destroyed) return;
      this.rest = text.slice(PIECE);
      const piece = text.slice(0, PIECE);
      if (this.ending && this.rest === '' && this.pending === '') stream.end(piece, 'latin1');
      else if (piece !== '') this.full = !stream.write(piece, 'latin1');
    } while (this.rest === '' ? this.pending !== '' : !this.full);
  }
}
