import { type Bytes, fromBuffer, toBuffer } from '../json/bytes.js';
import { tooLarge } from '../protocol/decode.js';
import { Failure } from '../protocol/errors.js';
import type { Exchange, Sink } from '../protocol/exchange.js';
import { ANONYMOUS, type HttpHeaders, type Principal } from '../protocol/service.js';

/** How much a stream holds before its reader counts as slow. */
const QUEUE = { highWaterMark: 65_536, size: (chunk: Uint8Array): number => chunk.length };

async function readBody(request: Request, limit: number): Promise<Bytes | Failure> {
  const length = Number(request.headers.get('content-length') ?? Number.NaN);
  if (length > limit) return tooLarge('', limit);
  // The server holds a body to its stated length, and reads it whole far faster than as a stream.
  const chunks = length >= 0 ? [new Uint8Array(await request.arrayBuffer())] : (request.body ?? []);
  let text = '';
  for await (const chunk of chunks) {
    if (text.length + chunk.length > limit) return tooLarge('', limit);
    text += fromBuffer(Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length));
  }
  return text as Bytes;
}

/** An Exchange over the Fetch standard's Request and Response. */
export class FetchExchange implements Exchange {
  readonly method: string;
  url: string;
  readonly headers: HttpHeaders;
  principal: Principal = ANONYMOUS;
  onAbort: (() => void) | undefined = undefined;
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
    this.reading ??= readBody(this.request, limit).catch(() => new Failure('invalid', 'The body could not be read'));
    this.reading.then((body) => {
      if (this.gone) done(new Failure('cancelled', 'The client has gone'));
      else done(typeof body === 'string' && body.length > limit ? tooLarge(body, limit) : body);
    });
  }

  setHeader(name: string, value: string): void {
    // The connection is the host server's, and HTTP/2 forbids the header.
    if (name !== 'connection') this.extra.push([name, value]);
  }

  send(status: number, type?: string, body?: Bytes): void {
    this.start(status, type, body ? toBuffer(body) : null);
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
    this.request.signal.removeEventListener('abort', this.abort);
  }
}
