import type { Bytes } from '../json/bytes.js';
import { SALVAGE } from '../protocol/decode.js';

const LF = 0x0a;
const CR = 0x0d;

/** Cuts a stream at each LF. Of a line over the limit it keeps only the two ends, where a message's id is found. */
export class LineReader {
  private pending = '';
  /** The start of the current line, once that is over the limit. `pending` is then only its latest bytes. */
  private head: string | undefined = undefined;

  /** `onLine` is given each line, and the same with its line end. */
  constructor(
    private readonly limit: number,
    private readonly onLine: (line: Bytes, whole: Bytes) => void,
    private readonly onTooLong: (ends: Bytes) => void,
  ) {}

  push(chunk: Bytes): void {
    let start = 0;
    for (let end = chunk.indexOf('\n'); end >= 0; end = chunk.indexOf('\n', start)) {
      this.add(chunk.slice(start, end + 1));
      start = end + 1;
      this.flush();
    }
    if (start < chunk.length) this.add(chunk.slice(start));
  }

  /** The stream has ended. A last line with no line end still counts. */
  end(): void {
    if (this.pending !== '') this.flush();
  }

  private add(piece: string): void {
    // Two bytes over may yet prove to be a CRLF.
    if (this.head === undefined && this.pending.length + piece.length > this.limit + 2) {
      this.head = (this.pending + piece).slice(0, SALVAGE);
    }
    this.pending = this.head === undefined ? this.pending + piece : (this.pending + piece).slice(-SALVAGE);
  }

  private flush(): void {
    const { head, pending } = this;
    this.head = undefined;
    this.pending = '';
    let { length } = pending;
    if (pending.charCodeAt(length - 1) === LF) length--;
    if (length > 0 && pending.charCodeAt(length - 1) === CR) length--;
    const line = pending.slice(0, length) as Bytes;
    if (head === undefined && length <= this.limit) this.onLine(line, pending as Bytes);
    else this.onTooLong(`${head ?? line.slice(0, SALVAGE)}\0${line.slice(-SALVAGE)}` as Bytes);
  }
}
