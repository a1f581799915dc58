import { Readable } from 'node:stream';
import { type Body, type Bytes, fromBuffer, joined, toBuffer } from '../json/bytes.js';
import type { Budget } from '../protocol/budget.js';
import { tooLarge } from '../protocol/decode.js';
import { Failure } from '../protocol/errors.js';
import type { Exchange, Sink } from '../protocol/exchange.js';
import { ANONYMOUS, type HttpHeaders, type Principal } from '../protocol/service.js';
import { Upload } from './upload.js';

/** How much a stream holds before its reader counts as slow. */
const QUEUE = { highWaterMark: 65_536, size: (chunk: Uint8Array): number => chunk.length };

/** A body whose stated length is at most this is read whole, which is far faster than as a stream. */
const SMALL = 65_536;

function unreadable(): Failure {
  return new Failure('invalid', 'The body could not be read');
}

/** An Exchange over the Fetch standard's Request and Response. */
export class FetchExchange implements Exchange {
  readonly method: string;
  url: string;
  readonly headers: HttpHeaders;
  principal: Principal = ANONYMOUS;
  budget: Budget | undefined = undefined;
  onAbort: (() => void) | undefined = undefined;
  private upload: Upload | undefined = undefined;
  private readonly extra: [string, string][] = [];
  private reading: Promise<Bytes | Failure> | undefined = undefined;
  private responded = false;
  private ended = false;
  private gone = false;

  /** `body` is given if a framework has already read it. */
  constructor(
    private readonly request: Request,
    private readonly respond: (response: Response) => void,
    body: Bytes | Failure | undefined,
  ) {
    const { host, pathname, search } = new URL(request.url);
    this.method = request.method;
    this.url = pathname + search;
    this.headers = { host, ...Object.fromEntries(request.headers) };
    if (body !== undefined) this.reading = Promise.resolve(body);
    if (request.signal.aborted) this.abort();
    else request.signal.addEventListener('abort', this.abort);
  }

  read(limit: number, done: (body: Bytes | Failure) => void): void {
    this.reading ??= this.readBody(limit).catch(unreadable);
    this.reading.then((body) => {
      if (this.gone) done(new Failure('cancelled', 'The client has gone'));
      else done(typeof body === 'string' && body.length > limit ? tooLarge(body, limit) : body);
    });
  }

  setHeader(name: string, value: string): void {
    // The connection is the host server's, and HTTP/2 forbids the header.
    if (name !== 'connection') this.extra.push([name, value]);
  }

  send(status: number, type?: string, body?: Body): void {
    this.start(status, type, body ? toBuffer(joined(body)) : null);
    this.end();
  }

  stream(status: number, type: string): Sink {
    let controller: ReadableStreamDefaultController<Uint8Array> | undefined;
    const sink: Sink = {
      onDrain: undefined,
      write: (bytes) => {
        if (this.ended) return true;
        controller?.enqueue(toBuffer(bytes));
        return (controller?.desiredSize ?? 0) > 0;
      },
      end: () => {
        controller?.close();
        controller = undefined;
        this.end();
      },
      destroy: () => {
        // Servers log a stream's error, and that a client has left is none.
        if (!this.gone) controller?.error(new Error('The MCP response was cut off'));
        else controller?.close();
        controller = undefined;
        this.end();
      },
    };
    const source = {
      start: (given: typeof controller): void => {
        controller = given;
      },
      pull: (): void => sink.onDrain?.(),
      cancel: (): void => {
        controller = undefined;
        this.abort();
      },
    };
    this.start(status, type, new ReadableStream<Uint8Array>(source, QUEUE));
    return sink;
  }

  private async readBody(limit: number): Promise<Bytes | Failure> {
    const { request } = this;
    const length = Number(request.headers.get('content-length') ?? Number.NaN);
    if (length > limit) return tooLarge('', limit);
    if (length <= SMALL || !request.body) return fromBuffer(Buffer.from(await request.arrayBuffer()));
    const stream = Readable.fromWeb(request.body);
    return new Promise((resolve) => {
      const upload = new Upload(stream, length, limit, this.budget, (body) => {
        if (body instanceof Failure) stream.destroy();
        resolve(body);
      });
      this.upload = upload;
      stream.on('error', () => upload.finish(unreadable())).on('close', () => upload.finish(unreadable()));
    });
  }

  private readonly abort = (): void => {
    if (this.ended) return;
    this.gone = true;
    this.send(499);
    this.onAbort?.();
  };

  private start(status: number, type: string | undefined, body: Uint8Array | ReadableStream<Uint8Array> | null): void {
    if (this.responded) return;
    this.responded = true;
    if (type) this.extra.push(['content-type', type]);
    this.respond(new Response(body, { status, headers: this.extra }));
  }

  private end(): void {
    this.ended = true;
    this.upload?.finish(unreadable());
    this.upload?.release();
    this.request.signal.removeEventListener('abort', this.abort);
  }
}
