import type { Bytes } from '../json/bytes.js';
import type { Json } from '../json/json.js';
import type { Failure } from '../protocol/errors.js';
import { type Exchange, header } from '../protocol/exchange.js';
import { encode, encodeAll, encodeBody, type Message, type Response, withId } from '../protocol/message.js';
import type { Context } from '../protocol/service.js';
import { COMMENT, EVENT_STREAM, event } from '../wire/events.js';
import { Outbox } from '../wire/outbox.js';
import { Ticker, type Watch } from '../wire/ticker.js';
import { type Accepts, JSON_TYPE } from './accept.js';

/** What may wait for a slow reader beside its progress and logs. One more message is always taken, of any size. */
const ROOM = 4 * 2 ** 20;

/** What the replies of one endpoint share. */
export class Replies {
  readonly ticker: Ticker;
  /** How many ticks of silence are allowed. */
  readonly quietTicks: number;

  constructor(
    readonly context: Context,
    keepAlive: number,
  ) {
    this.ticker = new Ticker(Math.min(500, keepAlive / 4));
    this.quietTicks = Math.floor((keepAlive * 0.75) / this.ticker.period);
  }
}

/** Answers with a failure's status and headers, and with a JSON-RPC error that names the cause. */
export function refuse(exchange: Exchange, failure: Failure, id?: Json): void {
  setFailureHeaders(exchange, failure);
  exchange.send(failure.status, JSON_TYPE, encode(withId(failure.toResponse(), id)));
}

function setFailureHeaders(exchange: Exchange, failure: Failure): void {
  for (const [name, value] of Object.entries(failure.headers ?? {})) exchange.setHeader(name, value);
}

/**
 * One HTTP response. It holds the status line until it is known, and becomes a stream at the first event, or before
 * the silence could trip a proxy's timeout. For a client that takes JSON alone, white space fills the silence.
 */
export class Reply {
  /** Called at each tick while the response is open. */
  onTick: ((now: number) => void) | undefined = undefined;
  /** Called if the client goes, or is cut off, before the end. */
  onAbort: (() => void) | undefined = undefined;
  /** Called before the status line and headers of a stream are fixed. */
  onStart: (() => void) | undefined = undefined;
  ended = false;
  private outbox: Outbox | undefined = undefined;
  private readonly watch: Watch;
  private quiet = 0;

  constructor(
    private readonly replies: Replies,
    private readonly exchange: Exchange,
    readonly accepts: Accepts,
    private readonly room: number = ROOM,
  ) {
    this.watch = replies.ticker.watch(this);
    // V8 makes a function that is assigned to a property in its old generation, where it keeps the request alive.
    exchange.onAbort = this.abort.bind(this);
  }

  tick(now: number): void {
    this.onTick?.(now);
    if (this.outbox?.congested || ++this.quiet < this.replies.quietTicks) return;
    this.write(this.accepts.stream ? COMMENT : ('\n' as Bytes));
  }

  /** A message before the response. A client that takes JSON alone does not get it. */
  notify(message: Message): void {
    if (this.ended || !this.accepts.stream) return;
    this.replies.context.trace?.('client', 'out', message, this.wire);
    this.write(event(encode(message)), message);
  }

  /** Writes to the stream, and starts it if need be. */
  write(bytes: Bytes, message?: Message): void {
    if (this.ended) return;
    this.quiet = 0;
    if (!this.outbox) {
      this.onStart?.();
      this.exchange.setHeader('cache-control', 'no-cache, no-transform');
      this.exchange.setHeader('x-accel-buffering', 'no');
      const sink = this.exchange.stream(200, this.accepts.stream ? EVENT_STREAM : JSON_TYPE);
      this.outbox = new Outbox(sink, this.room, () => this.abort());
    }
    this.outbox.write(bytes, message);
  }

  /** The last word. `status` counts only if nothing has been written yet. */
  respond(response: Response | Response[], status: number, failure?: Failure): void {
    if (this.ended) return;
    const { trace } = this.replies.context;
    if (trace) for (const one of [response].flat()) trace('client', 'out', one, this.wire);
    if (this.outbox || (status === 200 && !this.accepts.json)) {
      const body = encodeAll(response);
      this.write(this.accepts.stream ? event(body) : body);
    } else {
      if (failure) setFailureHeaders(this.exchange, failure);
      this.exchange.send(status, JSON_TYPE, encodeBody(response));
      this.ended = true;
    }
    this.end();
  }

  /** Ends with nothing more to say. */
  end(): void {
    this.watch.stop();
    if (this.ended) return;
    this.ended = true;
    if (this.outbox) this.outbox.end();
    else this.exchange.send(202);
  }

  private get wire(): object | string {
    return header(this.exchange.headers, 'mcp-session-id') ?? this.exchange;
  }

  private abort(): void {
    if (this.ended) return;
    this.ended = true;
    this.watch.stop();
    this.outbox?.destroy();
    this.onAbort?.();
  }
}
