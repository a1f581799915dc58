/** An HTTP request of a legacy session, carried whole to the replica that has the session. */
import { type Body, type Bytes, joined } from '../json/bytes.js';
import type { Json } from '../json/json.js';
import { parse, toMessage } from '../protocol/decode.js';
import type { Exchange, Sink } from '../protocol/exchange.js';
import { encode, withId } from '../protocol/message.js';
import type { HttpHeaders, Principal } from '../protocol/service.js';
import { EVENT_STREAM, event } from '../wire/events.js';
import { replicaLost } from './calls.js';
import { splitHead, type Tunnel, withHead } from './tunnel.js';

export interface RequestHead extends Pick<Exchange, 'method' | 'url' | 'headers' | 'principal'> {
  readonly kind: 'http';
}

interface ResponseHead {
  readonly status: number;
  readonly type: string | undefined;
  readonly headers: readonly (readonly [string, string])[];
  /** If so, each later message is a piece of the body. */
  readonly streams: boolean;
}

/** The first replica has checked these against its own addresses, and answers for them. */
const CHECKED: HttpHeaders = { host: 'localhost', origin: undefined, 'sec-fetch-site': undefined };

/** The id that a client waits on, if its POST was one request on Streamable HTTP. */
function awaitedId(exchange: Exchange, body: Bytes): Json | undefined {
  try {
    const message = toMessage(parse(body));
    return message.kind === 'request' && exchange.headers['mcp-session-id'] ? message.id : undefined;
  } catch {
    return undefined;
  }
}

/** Resolves when the exchange has been answered, or with false if the replica never saw it. Rejects with a Failure. */
export function sendExchange(tunnel: Tunnel, exchange: Exchange, body: Bytes): Promise<boolean> {
  return new Promise((resolve, reject) => {
    let head: ResponseHead | undefined;
    let sink: Sink | undefined;
    const write = (bytes: Bytes): void => tunnel.pause(sink?.write(bytes) === false);
    exchange.onAbort = () => {
      tunnel.destroy();
      resolve(true);
    };
    tunnel.onMessage = (message) => {
      if (head) return write(message);
      const [given, whole] = splitHead<ResponseHead>(message);
      head = given;
      for (const [name, value] of head.headers) if (name !== 'connection') exchange.setHeader(name, value);
      if (!head.streams) return exchange.send(head.status, head.type, whole);
      sink = exchange.stream(head.status, head.type as string);
      sink.onDrain = () => tunnel.pause(false);
    };
    tunnel.onClose = (ending) => {
      if (ending === 'undelivered') return resolve(false);
      // A client whose stream merely ended would wait for its answer until its own timeout.
      const id = ending === 'broken' ? awaitedId(exchange, body) : undefined;
      const error = id && encode(withId(replicaLost().toResponse(), id));
      if (error && sink) write(head?.type === EVENT_STREAM ? event(error) : error);
      else if (error) exchange.send(200, 'application/json', error);
      else if (!head) return reject(replicaLost());
      sink?.end();
      resolve(true);
    };
    const { method, url, headers, principal } = exchange;
    const request: RequestHead = { kind: 'http', method, url, headers: { ...headers, ...CHECKED }, principal };
    tunnel.write(withHead(request, body));
  });
}

/** The owner's side. It passes the owner's own authentication like any other request. */
export class ForwardedExchange implements Exchange {
  readonly method: string;
  readonly url: string;
  readonly headers: HttpHeaders;
  principal: Principal;
  onAbort: (() => void) | undefined = undefined;
  private readonly extra: [string, string][] = [];

  constructor(
    private readonly tunnel: Tunnel,
    head: RequestHead,
    private readonly body: Bytes,
  ) {
    this.method = head.method;
    this.url = head.url;
    this.headers = head.headers;
    this.principal = head.principal;
    tunnel.onClose = () => this.onAbort?.();
  }

  /** The first replica has held it to the limit. */
  read(_limit: number, done: (body: Bytes) => void): void {
    done(this.body);
  }

  setHeader(name: string, value: string): void {
    this.extra.push([name, value]);
  }

  send(status: number, type?: string, body: Body = []): void {
    this.tunnel.write(
      withHead({ status, type, headers: this.extra, streams: false } satisfies ResponseHead, joined(body)),
    );
    this.tunnel.end();
  }

  stream(status: number, type: string): Sink {
    this.tunnel.write(withHead({ status, type, headers: this.extra, streams: true } satisfies ResponseHead));
    return this.tunnel;
  }
}
