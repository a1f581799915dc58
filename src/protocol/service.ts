/** The one interface between bindings, middleware and servers. */
import type { Cancel } from './cancel.js';
import type { Gate } from './exchange.js';
import type { Log } from './log.js';
import type { Message, Notification, Request, Response } from './message.js';

/** Who is calling. It comes from authentication, never from `clientInfo`. */
export interface Principal {
  /** Issuer plus subject, or a token's name. Equal ids are one principal. */
  readonly id: string;
  readonly scopes: readonly string[];
  readonly claims?: Readonly<Record<string, unknown>> | undefined;
  /** The bearer token that was presented. It is never logged or sent upstream. */
  readonly token?: string | undefined;
  /** When the token expires, in milliseconds since the epoch. Streams of notifications end then. */
  readonly expiresAt?: number | undefined;
  /** Variables for this caller's child. Different values never share a child. */
  readonly env?: Readonly<Record<string, string>> | undefined;
  /** Set when this id stands for many strangers, who must not see each other's asks or logs. */
  readonly anonymous?: boolean | undefined;
}

/** Whether two requests come from one caller, with the same variables for its child. */
export function sameCaller(a: Principal, b: Principal): boolean {
  return a.id === b.id && (a.env === b.env || JSON.stringify(a.env) === JSON.stringify(b.env));
}

/** The user of this machine: stdio, or loopback without authentication. */
export const LOCAL: Principal = { id: 'local', scopes: [] };

/** Anyone at all, under `--allow-anonymous`. */
export const ANONYMOUS: Principal = { id: 'anonymous', scopes: [], anonymous: true };

/** The way back to a client. It never blocks: the binding sheds what a slow client cannot take. */
export interface Peer {
  notify(notification: Notification): void;
  /** Present only where the client is legacy, and so can be sent a request. */
  request?: ((request: Request, cancel: Cancel) => Promise<Response>) | undefined;
  /** On a peer that works out which call a message is for: where to send one that is known to be for none. */
  readonly unattributed?: Peer | undefined;
}

/** For calls of our own, whose notifications go nowhere. */
export const NO_PEER: Peer = { notify() {} };

/** A legacy client's session, from before its `initialize` until `closed` fires. */
export interface Session {
  readonly id: string;
  readonly principal: Principal;
  /** The way back for what belongs to no call. */
  readonly peer: Peer;
  readonly closed: Cancel;
  /** Whether the client has an ask to answer, so that a silent server may only be waiting. */
  readonly asking: () => boolean;
}

/** HTTP headers by lower-case name. */
export type HttpHeaders = Readonly<Record<string, string | string[] | undefined>>;

/** What is known about one request beside its text. A plain object: `{ ...call, peer }` makes a variant. */
export interface Call {
  readonly principal: Principal;
  /** Present exactly when the client is legacy. */
  readonly session: Session | undefined;
  /** The way back for what belongs to this call. */
  readonly peer: Peer;
  readonly cancel: Cancel;
  /** The request's headers, if it came over HTTP. */
  readonly headers: HttpHeaders | undefined;
  /** NAME, if the client addressed `/NAME/mcp`. */
  readonly server: string | undefined;
}

/** What `/readyz` shows. It is public, so `reason` holds no secret and no server output. */
export interface Status {
  readonly ready: boolean;
  readonly reason?: string | undefined;
  readonly servers?: Readonly<Record<string, Status>> | undefined;
}

/** Serves clients of both eras. Any number of requests may run at once. Whoever opened it closes it. */
export interface Service {
  /**
   * A JSON-RPC error is a response; anything else rejects with a Failure. When `call.cancel` fires, it rejects with
   * that reason. `subscriptions/listen` notifies `call.peer`, tagged with `request.id`, until it is cancelled.
   */
  request(request: Request, call: Call): Promise<Response>;
  /** Never given `notifications/cancelled`, which travels as `call.cancel`. */
  notify(notification: Notification, call: Call): void;
  /** Called once, while requests may already arrive. Rejects if the server can never work. */
  start(): Promise<void>;
  status(): Status;
  /** Whether `/NAME/mcp` exists. */
  hasServer(name: string): boolean;
  close(): Promise<void>;
}

/**
 * Sees each message that crosses a wire. `in` is toward us. `wire` is the same for all messages of one link, channel,
 * session or lone HTTP request.
 */
export type Trace = (
  side: 'client' | 'server',
  direction: 'in' | 'out',
  message: Message,
  wire: object | string,
) => void;

/** What an outlet tells the parts behind it. */
export interface Context {
  readonly log: Log;
  /** The largest message, in bytes, in either direction. */
  readonly maxMessage: number;
  /** True when the outlet has one client, the user of this machine: stdio, or a client in this process. */
  readonly local: boolean;
  /** Names this outlet among replicas. Session ids and parked calls' states start with it and a dot. */
  readonly instance: string;
  readonly trace: Trace | undefined;
  /** Middleware adds to these as it is opened. An HTTP outlet runs them after authentication, outermost first. */
  readonly gates: Gate[];
}

/** An MCP server that is not yet running. Each outlet opens its own Service from it; opening starts nothing. */
export interface Source {
  open(context: Context): Service;
}

/** Wraps a Service. Called once for each outlet. */
export type Middleware = (next: Service, context: Context) => Service;

/** A Service that is `next` except for `overrides`: the usual body of a Middleware. */
export function wrap(next: Service, overrides: Partial<Service>): Service {
  return {
    request: next.request.bind(next),
    notify: next.notify.bind(next),
    start: next.start.bind(next),
    status: next.status.bind(next),
    hasServer: next.hasServer.bind(next),
    close: next.close.bind(next),
    ...overrides,
  };
}

/** A source behind middleware. The first sees a request first. */
export function pipe(source: Source, ...middleware: readonly Middleware[]): Source {
  return { open: (context) => middleware.reduceRight((next, layer) => layer(next, context), source.open(context)) };
}

/** What sends one request on: `Service.request`, or `Link.request`. */
export type Send = (request: Request, call: Call) => Promise<Response>;

/** The Call for a modern request of our own. */
export function ownCall(principal: Principal, cancel: Cancel, peer: Peer = NO_PEER): Call {
  return { principal, session: undefined, peer, cancel, headers: undefined, server: undefined };
}
