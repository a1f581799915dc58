import type { OnReadOpts } from 'node:net';
import { type Bytes, fromBuffer } from '../json/bytes.js';

const LF = 0x0a;
/** As a stream reads. All the lines of one read are taken at once, before any is answered. */
const READ = 65_536;

/** Lends a socket the space for each read, and passes on whole lines. One longer than `room` goes in pieces. */
export class LineBuffer implements OnReadOpts {
  private readonly all: Buffer;
  private held = 0;

  constructor(
    room: number,
    private readonly take: (bytes: Bytes) => void,
  ) {
    this.all = Buffer.allocUnsafeSlow(room);
  }

  readonly buffer = (): Buffer => this.all.subarray(this.held, this.held + READ);

  readonly callback = (count: number, read: Uint8Array): boolean => {
    const { all, held } = this;
    const lines = read.lastIndexOf(LF, count - 1) + 1;
    this.held += count;
    if (lines > 0) {
      // A line of many reads gets a string of its own, or the short ones after it would pin it.
      const first = held > 0 ? held + read.indexOf(LF) + 1 : 0;
      this.pass(0, first);
      this.pass(first, held + lines);
      this.held = lines < count ? all.copy(all, 0, held + lines, held + count) : 0;
    } else if (this.held === all.length) this.flush();
    return true;
  };

  /** Passes on the start of a line. */
  flush(): void {
    this.pass(0, this.held);
    this.held = 0;
  }

  private pass(start: number, end: number): void {
    if (start < end) this.take(fromBuffer(this.all, start, end));
  }
}
