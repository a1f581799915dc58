import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { type Body, type Bytes, piecesOf } from '../json/bytes.js';
import type { Budget } from '../protocol/budget.js';
import { Cancel } from '../protocol/cancel.js';
import { tooLarge } from '../protocol/decode.js';
import { Failure } from '../protocol/errors.js';
import type { Exchange, Sink } from '../protocol/exchange.js';
import type { HttpHeaders, Principal } from '../protocol/service.js';
import { PIECE, WritableSink } from '../wire/writable-sink.js';
import { Upload } from './upload.js';

/** A reader that takes nothing for this long is cut off, as nginx does by default. */
const STUCK = 60_000;
/** A response up to this size fits in the socket's own buffer. */
const SMALL = 65_536;

const closings = new WeakMap<Socket, Cancel>();

/** Fires when a socket closes. A pipelined response that still waits for its turn is not told. */
function closingOf(socket: Socket): Cancel {
  const known = closings.get(socket);
  if (known) return known;
  const closing = new Cancel();
  socket.once('close', () => closing.fire());
  closings.set(socket, closing);
  return closing;
}

let ending: [ServerResponse, Bytes][] = [];

function endAll(): void {
  const all = ending;
  ending = [];
  for (const [response, body] of all) {
    // An application may have ended the response meanwhile, or wrapped `end` in code that throws.
    try {
      if (!response.writableEnded) response.end(body, 'latin1');
    } catch (error) {
      response.destroy(error as Error);
    }
  }
}

/** Waking a reader costs as much as a small call does. Responses that leave together find theirs awake. */
function endWithTurn(response: ServerResponse, body: Bytes): void {
  if (ending.push([response, body]) === 1) setImmediate(endAll);
}

/** An Exchange over `node:http`. */
export class NodeExchange implements Exchange {
  readonly method: string;
  url: string;
  readonly headers: HttpHeaders;
  budget: Budget | undefined = undefined;
  onAbort: (() => void) | undefined = undefined;
  private readonly extra: string[] = [];
  private upload: Upload | undefined = undefined;
  private closed = false;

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
    const close = (): void => this.close();
    response.on('close', close);
    if (response.socket) return;
    const closing = closingOf(request.socket);
    closing.on(close);
    response.on('close', () => closing.off(close));
  }

  read(limit: number, done: (body: Bytes | Failure) => void): void {
    const { request, body: known } = this;
    const length = Number(request.headers['content-length']);
    if (known !== undefined) done(typeof known === 'string' && known.length > limit ? tooLarge(known, limit) : known);
    else if (length > limit) done(tooLarge('', limit));
    else {
      this.upload = new Upload(request, length, limit, this.budget, (body) => {
        this.body = body;
        done(body);
      });
    }
  }

  setHeader(name: string, value: string): void {
    this.extra.push(name, value);
  }

  send(status: number, type?: string, body: Body = '' as Bytes): void {
    if (typeof body === 'string' && body.length <= PIECE) {
      if (this.begin(status, type, body.length)) endWithTurn(this.response, body);
      return;
    }
    const pieces = piecesOf(body);
    const length = pieces.reduce((sum, piece) => sum + piece.length, 0);
    if (!this.begin(status, type, length)) return;
    const sink = new WritableSink(this.response);
    for (const piece of pieces) sink.write(piece);
    sink.end();
  }

  stream(status: number, type: string): Sink {
    const { response, extra } = this;
    extra.push('content-type', type);
    if (!response.headersSent) response.writeHead(status, extra);
    this.watchReader();
    return new WritableSink(response);
  }

  /** Sets the status and headers, unless it is too late. */
  private begin(status: number, type: string | undefined, length: number): boolean {
    const { response, extra } = this;
    if (response.headersSent || response.destroyed) return false;
    if (type) extra.push('content-type', type);
    if (status !== 204) extra.push('content-length', `${length}`);
    if (length > SMALL) this.watchReader();
    response.writeHead(status, extra);
    return true;
  }

  /** Node counts a write that is still moving as activity, so a slow reader is not taken for a stuck one. */
  private watchReader(): void {
    const { response } = this;
    response.setTimeout(STUCK, () => {
      if (response.writableLength > 0) response.destroy();
    });
  }

  private close(): void {
    if (this.closed) return;
    this.closed = true;
    this.upload?.release();
    if (this.response.writableEnded) return;
    this.body = new Failure('cancelled', 'The client has gone');
    this.upload?.finish(this.body);
    this.onAbort?.();
  }
}
