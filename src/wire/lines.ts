import type { Bytes } from '../json/bytes.js';
import { SALVAGE } from '../protocol/decode.js';

/** Cuts a stream at each LF. Of a line over the limit it keeps only the two ends, where a message's id is found. */
export class LineReader {
  private pending = '';
  /** The start of the current line, once that is over the limit. `pending` is then only its latest bytes. */
  private head: string | undefined = undefined;

  constructor(
    private readonly limit: number,
    private readonly onLine: (line: Bytes) => void,
    private readonly onTooLong: (ends: Bytes) => void,
  ) {}

  push(chunk: Bytes): void {
    let start = 0;
    for (let end = chunk.indexOf('\n'); end >= 0; end = chunk.indexOf('\n', start)) {
      this.add(chunk.slice(start, end));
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
    // One byte over may yet prove to be the CR of a CRLF.
    if (this.head === undefined && this.pending.length + piece.length > this.limit + 1) {
      this.head = (this.pending + piece).slice(0, SALVAGE);
    }
    this.pending = this.head === undefined ? this.pending + piece : (this.pending + piece).slice(-SALVAGE);
  }

  private flush(): void {
    const { head, pending } = this;
    this.head = undefined;
    this.pending = '';
    const line = (pending.endsWith('\r') ? pending.slice(0, -1) : pending) as Bytes;
    if (head === undefined && line.length <= this.limit) this.onLine(line);
    else this.onTooLong(`${head ?? line.slice(0, SALVAGE)}\0${line.slice(-SALVAGE)}` as Bytes);
  }
}
