import type { IncomingMessage, ServerResponse } from 'node:http';
import { type Bytes, fromBuffer } from '../json/bytes.js';
import { tooLarge } from '../protocol/decode.js';
import { Failure } from '../protocol/errors.js';
import type { Exchange, Sink } from '../protocol/exchange.js';
import type { HttpHeaders, Principal } from '../protocol/service.js';
import { Ticker } from '../wire/ticker.js';
import { WritableSink } from '../wire/writable-sink.js';

/** An upload with no byte for this many seconds has stalled. */
const STALL = 10;
const uploads = new Ticker(1000);

/** An Exchange over `node:http`. */
export class NodeExchange implements Exchange {
  readonly method: string;
  readonly url: string;
  readonly headers: HttpHeaders;
  onAbort: (() => void) | undefined = undefined;
  private readonly extra: string[] = [];
  private quiet = 0;
  private finishRead: ((body: Bytes | Failure) => void) | undefined = undefined;

  /** `body` is given if a framework has already read it. */
  constructor(
    private readonly request: IncomingMessage,
    private readonly response: ServerResponse,
    public principal: Principal,
    private body: Bytes | Failure | undefined = undefined,
  ) {
    this.method = request.method as string;
    this.url = request.url as string;
    this.headers = request.headers;
    response.on('close', () => {
      if (response.writableEnded) return;
      this.body = new Failure('cancelled', 'The client has gone');
      this.finishRead?.(this.body);
      this.onAbort?.();
    });
  }

  read(limit: number, done: (body: Bytes | Failure) => void): void {
    const { request, body: known } = this;
    const length = Number(request.headers['content-length']);
    if (known !== undefined) done(typeof known === 'string' && known.length > limit ? tooLarge(known, limit) : known);
    else if (length > limit) done(tooLarge('', limit));
    else {
      const watch = uploads.watch(this);
      let text = '';
      this.finishRead = (body) => {
        watch.stop();
        text = '';
        this.finishRead = undefined;
        this.body = body;
        done(body);
      };
      request.on('data', (chunk: Buffer) => {
        if (!this.finishRead) return;
        this.quiet = 0;
        text += fromBuffer(chunk);
        if (text.length > limit) this.finishRead(tooLarge('', limit));
        else if (text.length === length) this.finishRead(text as Bytes);
      });
      if (!(length > 0)) request.on('end', () => this.finishRead?.(text as Bytes));
    }
  }

  tick(): void {
    if (++this.quiet <= STALL) return;
    this.setHeader('connection', 'close');
    this.finishRead?.(new Failure('invalid', `The upload stalled for ${STALL} s`, { status: 408 }));
  }

  setHeader(name: string, value: string): void {
    this.extra.push(name, value);
  }

  send(status: number, type?: string, body: Bytes = '' as Bytes): void {
    const { response, extra } = this;
    if (response.headersSent || response.destroyed) return;
    if (type) extra.push('content-type', type);
    if (status !== 204) extra.push('content-length', `${body.length}`);
    response.writeHead(status, extra).end(body, 'latin1');
  }

  stream(status: number, type: string): Sink {
    const { response, extra } = this;
    extra.push('content-type', type);
    if (!response.headersSent) response.writeHead(status, extra);
    return new WritableSink(response);
  }
}
