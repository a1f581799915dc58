import type { Bytes } from '../json/bytes.js';
import { Json } from '../json/json.js';
import { Budget } from '../protocol/budget.js';
import { BadMessage, parseFromClient, toClientMessage } from '../protocol/decode.js';
import { describe, Failure } from '../protocol/errors.js';
import { type Exchange, type Gate, header, mediaType, type Route, routeOf } from '../protocol/exchange.js';
import { encode, type Message } from '../protocol/message.js';
import { metaOf, VERSION } from '../protocol/meta.js';
import { LEGACY, MODERN } from '../protocol/versions.js';
import { type Accepts, acceptsOf, JSON_TYPE } from './accept.js';
import type { Dispatcher } from './dispatcher.js';
import { ModernHttp } from './http-modern.js';
import { HttpSessions, type SessionLimits } from './http-sessions.js';
import { SseSessions } from './http-sse.js';
import { refuseHandshake } from './modern.js';
import type { OriginGuard } from './origin-guard.js';
import { Replies, refuse } from './reply.js';

export interface EndpointOptions extends SessionLimits {
  readonly guard: OriginGuard;
  readonly gates: readonly Gate[];
  readonly modernOnly: boolean;
  readonly keepAlive: number;
  /** The most bytes of large request bodies that are held at once. */
  readonly maxBuffered?: number | undefined;
}

const MAX_BUFFERED = 128 * 2 ** 20;

function notAllowed(allow: string): Failure {
  return new Failure('invalid', `Method not allowed; use ${allow}`, { status: 405, headers: { allow } });
}

/** Everything that one port offers: the guards, the health checks, and the choice of binding for each request. */
export class Endpoint {
  private readonly modern: ModernHttp;
  private readonly sessions: HttpSessions;
  private readonly sse: SseSessions;
  private readonly budget: Budget;

  constructor(
    private readonly dispatcher: Dispatcher,
    private readonly options: EndpointOptions,
  ) {
    const replies = new Replies(dispatcher.context, options.keepAlive);
    this.budget = new Budget(options.maxBuffered ?? MAX_BUFFERED);
    this.modern = new ModernHttp(dispatcher, replies);
    this.sessions = new HttpSessions(dispatcher, replies, options);
    this.sse = new SseSessions(dispatcher, replies, options.maxSessions);
  }

  /** Never throws. */
  handle(exchange: Exchange): void {
    try {
      exchange.budget = this.budget;
      if (this.dispatcher.draining) exchange.setHeader('connection', 'close');
      if (exchange.url === '/healthz') exchange.send(200, JSON_TYPE, Json.of({ alive: true }).bytes);
      else if (this.options.guard.check(exchange)) return;
      else if (exchange.url === '/readyz') this.ready(exchange);
      else this.pass(exchange, 0);
    } catch (error) {
      this.fail(exchange, error);
    }
  }

  /** Ends every session. Drain the dispatcher first. */
  close(): void {
    this.sessions.close();
    this.sse.close();
  }

  private ready(exchange: Exchange): void {
    const status = this.dispatcher.draining
      ? { ready: false, reason: 'Shutting down' }
      : this.dispatcher.service.status();
    exchange.send(status.ready ? 200 : 503, JSON_TYPE, Json.of(status).bytes);
  }

  private fail(exchange: Exchange, error: unknown, id?: Json): void {
    const failure = Failure.from(error);
    const level = failure.kind === 'internal' ? 'error' : 'debug';
    this.dispatcher.context.log[level](`Refused a request: ${describe(failure)}`, { status: failure.status });
    refuse(exchange, failure, failure instanceof BadMessage && !failure.isResponse ? failure.id : id);
  }

  private pass(exchange: Exchange, first: number): void {
    const { gates } = this.options;
    for (let index = first; index < gates.length; index++) {
      const answered = (gates[index] as Gate)(exchange);
      if (answered === true) return;
      if (answered === false) continue;
      // A stream that was opened for a client that has already gone would never be closed.
      let gone = false;
      const { onAbort } = exchange;
      exchange.onAbort = () => {
        gone = true;
        onAbort?.();
      };
      answered
        .then((done) => done || gone || this.pass(exchange, index + 1))
        .catch((error) => this.fail(exchange, error));
      return;
    }
    this.route(exchange);
  }

  private route(exchange: Exchange): void {
    const { modernOnly } = this.options;
    const route = routeOf(exchange.url);
    if (!route || (modernOnly && route.endpoint !== 'mcp')) throw new Failure('not-found', 'Not found; try /mcp');
    const { server } = route;
    if (server !== undefined && !this.dispatcher.service.hasServer(server)) {
      throw new Failure('not-found', 'There is no server of that name');
    }
    if (route.endpoint === 'sse') {
      if (exchange.method !== 'GET') throw notAllowed('GET');
      this.sse.open(exchange, server);
    } else if (exchange.method === 'POST') this.read(exchange, route);
    else this.manageSession(exchange, route);
  }

  private manageSession(exchange: Exchange, route: Route): void {
    const { headers, method } = exchange;
    const id = header(headers, 'mcp-session-id');
    const modern = this.options.modernOnly || headers['mcp-protocol-version'] === MODERN;
    if (modern || id === undefined || route.endpoint !== 'mcp') throw notAllowed('POST');
    if (method !== 'GET' && method !== 'DELETE') throw notAllowed('GET, POST, DELETE');
    const session = this.sessions.find(exchange, id, route.server);
    if (method === 'DELETE') {
      session.closed.fire('The client ended the session');
      exchange.send(200);
    } else if (acceptsOf(exchange).stream) session.get(exchange, header(headers, 'last-event-id'));
    else throw new Failure('invalid', 'GET needs "Accept: text/event-stream"', { status: 406 });
  }

  private read(exchange: Exchange, route: Route): void {
    // A page can send any other type to any site, with no preflight.
    if (mediaType(header(exchange.headers, 'content-type')) !== JSON_TYPE) {
      throw new Failure('invalid', `Content-Type must be ${JSON_TYPE}`, { status: 415 });
    }
    const encoding = exchange.headers['content-encoding'];
    if (encoding !== undefined && encoding !== 'identity') {
      throw new Failure('invalid', 'A compressed body is not accepted', { status: 415 });
    }
    const accepts = acceptsOf(exchange);
    if (!accepts.json && !accepts.stream) {
      throw new Failure('invalid', `Accept must allow ${JSON_TYPE} or text/event-stream`, { status: 406 });
    }
    exchange.read(this.dispatcher.context.maxMessage, (body) => {
      try {
        if (route.endpoint === 'messages') this.postToStream(exchange, body);
        else this.post(exchange, body, route.server, accepts);
      } catch (error) {
        this.fail(exchange, error);
      }
    });
  }

  private postToStream(exchange: Exchange, body: Bytes | Failure): void {
    const channel = this.sse.find(exchange);
    try {
      if (body instanceof Failure) throw body;
      channel.receiveJson(parseFromClient(body));
      exchange.send(202);
    } catch (error) {
      if (error instanceof BadMessage) channel.refuse(error);
      throw error;
    }
  }

  private post(exchange: Exchange, body: Bytes | Failure, server: string | undefined, accepts: Accepts): void {
    const id = this.options.modernOnly ? undefined : header(exchange.headers, 'mcp-session-id');
    let message: Message | undefined;
    try {
      if (body instanceof Failure) throw body;
      const json = parseFromClient(body);
      if (id !== undefined && json.type === 'array') {
        const session = this.sessions.find(exchange, id, server);
        session.post(exchange, session.conversation.unbatch(json), accepts);
        return;
      }
      message = toClientMessage(json);
      this.dispatcher.context.trace?.('client', 'in', message, id ?? exchange);
      this.choose(exchange, message, id, server, accepts);
    } catch (error) {
      if (error instanceof BadMessage && error.isResponse && id !== undefined) {
        this.sessions.find(exchange, id, server).conversation.refuse(error);
      }
      this.fail(exchange, error, message?.kind === 'request' ? message.id : undefined);
    }
  }

  /** A request's own `_meta` makes it modern; `initialize` or a session makes it legacy. */
  private choose(
    exchange: Exchange,
    message: Message,
    id: string | undefined,
    server: string | undefined,
    accepts: Accepts,
  ): void {
    const claimed = message.kind === 'response' ? undefined : metaOf(message.params).get(VERSION);
    const version = header(exchange.headers, 'mcp-protocol-version');
    if (claimed === undefined && message.kind === 'request' && message.method === 'initialize') {
      if (this.options.modernOnly) exchange.send(400, JSON_TYPE, encode(refuseHandshake(message)));
      else this.sessions.open(exchange, message, server, accepts);
    } else if (
      id !== undefined &&
      version !== MODERN &&
      (claimed === undefined || LEGACY.includes(claimed.string ?? ''))
    ) {
      this.sessions.find(exchange, id, server).post(exchange, message, accepts);
    } else if (claimed === undefined && LEGACY.includes(version ?? '') && !this.options.modernOnly) {
      throw new Failure('invalid', 'The Mcp-Session-Id header is missing; open a session with "initialize"');
    } else this.modern.post(exchange, message, server, accepts);
  }
}
