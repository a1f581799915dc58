import { type Cancel, within } from '../protocol/cancel.js';
import { Failure } from '../protocol/errors.js';
import type { Connector, Link } from '../protocol/link.js';
import type { Response } from '../protocol/message.js';
import { LOCAL, type Principal } from '../protocol/service.js';
import type { Era } from '../protocol/versions.js';
import { Backoff } from '../wire/backoff.js';

/** A first start under npx or Docker downloads the server. A remote one may wait for a login. */
const OPEN_TIME = 300_000;

/** What holds one of a Pool's places. */
export interface Tenant {
  /** When it last had work, or undefined while it has some. */
  readonly idleSince: number | undefined;
  /** Gives up its link. It may ask for another later. */
  release(): void;
}

/** A link that has been sent `initialize`, and the answer. If that is an error, the link has been discarded. */
export type Greeted = readonly [link: Link, response: Response];

/** What, beside who they are, must be equal for two callers to share a child. */
export function environmentKey({ env }: Principal): string {
  return env ? JSON.stringify(Object.entries(env).sort()) : '';
}

/** The links to one server: their number, a warm spare, and the back-off for a child that dies at every start. */
export class Pool {
  /** Why the latest link was lost or could not be had; undefined since one opened. */
  trouble: Failure | undefined = undefined;
  closed = false;
  private readonly tenants = new Set<Tenant>();
  private readonly links = new Set<Link>();
  private readonly closing = new Set<Promise<void>>();
  private readonly blocked = new Map<string, { until: number; failure: Failure; backoff: Backoff }>();
  private readonly probed = new WeakSet<Link>();
  /** A child that no client has spoken to. */
  private spare: Link | undefined = undefined;

  constructor(
    private readonly connector: Connector,
    private readonly size: number,
    private readonly keepsSpare: boolean,
  ) {}

  /** Takes a place, ending the longest idle tenant if need be. Throws a Failure if all are at work. */
  admit(tenant: Tenant): void {
    if (!this.tenants.has(tenant) && this.tenants.size >= this.size) {
      let oldest: Tenant | undefined;
      for (const other of this.tenants)
        if ((other.idleSince ?? Infinity) < (oldest?.idleSince ?? Infinity)) oldest = other;
      const headers = { 'retry-after': '1' };
      if (!oldest)
        throw new Failure('overloaded', `All ${this.size} instances of the server are busy (--max-children)`, {
          headers,
        });
      oldest.release();
    }
    this.tenants.add(tenant);
  }

  leave(tenant: Tenant): void {
    this.tenants.delete(tenant);
  }

  /** A link that no client has used. */
  take(era: Era, principal: Principal): Link {
    if (this.closed) throw new Failure('unavailable', 'The server is shutting down');
    const spare = principal.env || this.spare?.closed.reason ? undefined : this.spare;
    if (spare) this.spare = undefined;
    const link = spare ?? this.connector.open(era, principal);
    this.links.add(link);
    link.closed.on(() => this.links.delete(link));
    return link;
  }

  /** Gives `send` a link for its `initialize`. */
  async initialize(principal: Principal, send: (link: Link) => Promise<Response>): Promise<Greeted> {
    const link = this.take('legacy', principal);
    try {
      const response = await send(link);
      if (!response.result) this.discard(link);
      return [link, response];
    } catch (error) {
      // Some legacy servers answer the probe, and exit at the next message.
      const spoilt = this.probed.has(link) && link.closed.reason && !this.closed;
      this.discard(link);
      if (spoilt) return this.initialize(principal, send);
      throw error;
    }
  }

  /** Starts the spare, or makes `link`, which has been probed, the spare. */
  warm(link?: Link): Link | undefined {
    if (link) this.probed.add(link);
    if (this.closed || (this.spare && !this.spare.closed.reason)) {
      if (link) this.discard(link);
    } else this.spare = link ?? this.take('legacy', LOCAL);
    return this.spare;
  }

  discard(link: Link): Promise<void> {
    const closing = link.close().then(() => void this.closing.delete(closing));
    this.closing.add(closing);
    return closing;
  }

  /** Runs a handshake in bounded time. After one fails, a principal's next ones fail at once, for longer each time. */
  async attempt<T>(principal: Principal, work: (cancel: Cancel) => Promise<T>): Promise<T> {
    const key = principal.id + environmentKey(principal);
    const block = this.blocked.get(key);
    if (block && performance.now() < block.until) throw block.failure;
    try {
      const result = await within(OPEN_TIME, 'The server did not finish its handshake', work);
      this.blocked.delete(key);
      this.trouble = undefined;
      return result;
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      const failure = error.undelivered();
      // What went wrong with one caller's own variables says nothing of the server.
      if (!principal.env) this.trouble = failure;
      if (this.connector.kind === 'process') this.block(key, failure, block?.backoff);
      throw failure;
    }
  }

  /** A client has been given a child; readies one for the next. */
  replenish(principal: Principal): void {
    if (this.keepsSpare && !principal.env && this.tenants.size < this.size) this.warm();
  }

  async close(): Promise<void> {
    this.closed = true;
    for (const link of [...this.links]) this.discard(link);
    await Promise.all(this.closing);
    await this.connector.close?.();
  }

  private block(key: string, failure: Failure, backoff = new Backoff()): void {
    if (this.blocked.size >= this.size * 32) this.blocked.clear();
    this.blocked.set(key, { until: performance.now() + backoff.next(), failure, backoff });
  }
}
