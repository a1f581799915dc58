import type { Readable } from 'node:stream';
import { type Bytes, detach, fromBuffer } from '../json/bytes.js';
import type { Budget, Holder } from '../protocol/budget.js';
import { tooLarge } from '../protocol/decode.js';
import { Failure } from '../protocol/errors.js';
import { Ticker, type Watch } from '../wire/ticker.js';

/** An upload with no byte for this many seconds has stalled, or has waited long enough for room. */
const PATIENCE = 10;
/** A body up to this size is not counted, so that ordinary calls never wait behind large ones. */
const SMALL = 65_536;
/** Each piece of a joined string costs a few words, so a run of tiny chunks is copied into one. */
const MAX_PIECES = 256;

const seconds = new Ticker(1000);

/** Reads one request's body, under the size limit, a stall timeout and the endpoint's budget. */
export class Upload implements Holder {
  private text = '';
  private recent = '';
  private pieces = 0;
  private quiet = 0;
  private counted = false;
  private readonly watch: Watch = seconds.watch(this);

  /** `length` is the Content-Length, or NaN. `done` is called once. */
  constructor(
    private readonly request: Readable,
    private readonly length: number,
    private readonly limit: number,
    private readonly budget: Budget | undefined,
    private done: ((body: Bytes | Failure) => void) | undefined,
  ) {
    request.on('data', (chunk: Buffer) => this.take(chunk));
    if (!(length > 0)) request.on('end', () => this.finish((this.text + this.recent) as Bytes));
  }

  tick(): void {
    if (++this.quiet <= PATIENCE) return;
    if (this.request.isPaused()) {
      const reason = `Other requests hold all ${this.budget?.limit} bytes of buffer (--max-buffered)`;
      this.finish(new Failure('overloaded', reason, { headers: { 'retry-after': '5' } }));
    } else {
      const details = { status: 408, headers: { connection: 'close' } };
      this.finish(new Failure('invalid', `The upload stalled for ${PATIENCE} s`, details));
    }
  }

  resume(): void {
    this.quiet = 0;
    this.request.resume();
  }

  finish(body: Bytes | Failure): void {
    const { done } = this;
    if (!done) return;
    this.done = undefined;
    this.watch.stop();
    this.text = '';
    this.recent = '';
    if (body instanceof Failure) {
      this.release();
      // The rest is read and dropped: many clients read no response until they have sent it all.
      this.request.resume();
    }
    done(body);
  }

  /** The body is no longer held. */
  release(): void {
    if (this.counted) this.budget?.release(this);
  }

  private take(chunk: Buffer): void {
    if (!this.done) return;
    this.quiet = 0;
    this.recent += fromBuffer(chunk);
    const size = this.text.length + this.recent.length;
    if (this.recent.length >= SMALL || ++this.pieces === MAX_PIECES) {
      this.text += this.pieces === MAX_PIECES ? detach(this.recent as Bytes) : this.recent;
      this.recent = '';
      this.pieces = 0;
    }
    this.counted = size > SMALL;
    if (this.counted && this.budget?.hold(this, size, size === this.length) === false) this.request.pause();
    if (size > this.limit) this.finish(tooLarge('', this.limit));
    else if (size === this.length) this.finish((this.text + this.recent) as Bytes);
  }
}
