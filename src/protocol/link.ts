/** What an outbound binding offers. `eras/` makes a Service of it, with detection, pooling and translation. */
import type { Cancel } from './cancel.js';
import type { Notification, Request, Response } from './message.js';
import type { Call, Peer, Principal } from './service.js';
import type { Era } from './versions.js';

/** One conversation with a server: a child, a session, or a modern endpoint. A link never retries or translates. */
export interface Link {
  /** As `Service.request`. What the link can tell belongs to this call goes to `call.peer`. */
  request(request: Request, call: Call): Promise<Response>;
  notify(notification: Notification): void;
  /** Where the rest of what the server sends goes. The link's user sets it. */
  peer: Peer;
  /** Fires when the link is of no more use; a new one then takes over. Every call in flight still settles. */
  readonly closed: Cancel;
  /** True for modern HTTP: the `mcp-param-*` entries of `call.headers`, and no others, are sent on. */
  readonly mirrorsHeaders?: boolean;
  /** True once a legacy HTTP server has answered `initialize` with no session, and so cannot ask or notify. */
  readonly stateless?: boolean;
  /** True while the link holds work that no request in flight shows, so that it is not ended as idle. */
  readonly holding?: boolean;
  /** Fails the calls in flight and frees everything. It may be called again, and never rejects. */
  close(): Promise<void>;
}

/** Makes links to one server. */
export interface Connector {
  /**
   * `process`: a link is a costly child that serves whichever era speaks to it first.
   * `remote`: a link is cheap and serves the era that it was opened for; the server may be down for a while.
   * `embedded`: the server is in this process, and a link serves the era that it was opened for.
   *
   * A link refuses an era that its server does not speak by answering `server/discover` or `initialize` with a
   * JSON-RPC error. A Failure says nothing of the era. If the server changes era later, the link closes, and a
   * request that it refused rejects with `mayHaveRun: false`.
   */
  readonly kind: 'process' | 'remote' | 'embedded';
  /** Does not wait: a link that cannot be had closes with the reason. A closed link frees itself when its calls end. */
  open(era: Era, principal: Principal): Link;
  /** Beside id and env, what must be equal for two callers to share a link. */
  partition?(principal: Principal): string;
  /** Frees what links share. Called after they have closed. */
  close?(): Promise<void>;
}
