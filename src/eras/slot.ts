import { describe, Failure } from '../protocol/errors.js';
import type { Link } from '../protocol/link.js';
import type { Log } from '../protocol/log.js';
import type { Notification, Request, Response } from '../protocol/message.js';
import { READ_ONLY } from '../protocol/methods.js';
import type { Call } from '../protocol/service.js';
import { Backoff } from '../wire/backoff.js';
import type { Pool, Tenant } from './pool.js';

export interface SlotOptions {
  readonly pool: Pool;
  readonly log: Log;
  /** Gives a link that is ready for calls, with subscriptions restored. It takes the tenant's place in the pool. */
  readonly open: (tenant: Tenant) => Promise<Link>;
  /** Sends one try of a request. Default: the link's own `request`. */
  readonly send?: (link: Link, request: Request, call: Call) => Promise<Response>;
  /** Whether a client waits for notifications, so that the link must stay. */
  readonly listening: () => boolean;
}

/** A place for one link. The link is opened on demand and replaced when it is lost, unseen where that is safe. */
export class Slot implements Tenant {
  /** The link, while it is ready. */
  link: Link | undefined = undefined;
  /** How many requests are in flight, or wait for the link. */
  busy = 0;
  private opening: Promise<Link> | undefined = undefined;
  private usedAt = performance.now();
  private retry: NodeJS.Timeout | undefined = undefined;
  private closed = false;
  private readonly backoff = new Backoff(30_000);

  constructor(private readonly options: SlotOptions) {}

  get idleSince(): number | undefined {
    return this.busy > 0 || this.opening || this.link?.holding || this.options.listening() ? undefined : this.usedAt;
  }

  /** A request is sent a second time only if it cannot have run, or does no harm if it has. */
  request(request: Request, call: Call, again = true): Promise<Response> {
    const { link } = this;
    if (!link) return call.cancel.race(this.acquire()).then((opened) => this.send(opened, request, call, again));
    return this.send(link, request, call, again);
  }

  notify(notification: Notification): void {
    if (this.link) this.link.notify(notification);
    else this.opening?.then((link) => link.notify(notification)).catch(() => {});
  }

  acquire(): Promise<Link> {
    if (this.link) return Promise.resolve(this.link);
    if (this.closed) return Promise.reject(new Failure('unavailable', 'The connection to the server was closed'));
    this.busy++;
    return this.reopen().finally(() => this.done());
  }

  release(): void {
    const { link, options } = this;
    clearTimeout(this.retry);
    this.link = undefined;
    options.pool.leave(this);
    if (link) options.pool.discard(link);
  }

  close(): void {
    this.closed = true;
    this.release();
  }

  private readonly answered = (response: Response): Response => {
    this.backoff.reset();
    this.done();
    return response;
  };

  private done(): void {
    if (--this.busy === 0) this.usedAt = performance.now();
  }

  private send(link: Link, request: Request, call: Call, again: boolean): Promise<Response> {
    this.busy++;
    const { send } = this.options;
    return (send ? send(link, request, call) : link.request(request, call)).then(this.answered, (error) => {
      this.done();
      const lost = error instanceof Failure && error.kind === 'unavailable' && !call.cancel.reason;
      const safe = lost && (!error.mayHaveRun || READ_ONLY.includes(request.method));
      if (again && safe && !this.closed) return this.request(request, call, false);
      throw error;
    });
  }

  private reopen(): Promise<Link> {
    this.opening ??= this.open().finally(() => {
      this.opening = undefined;
    });
    return this.opening;
  }

  private async open(): Promise<Link> {
    const { pool, open } = this.options;
    const link = await open(this).catch((error) => {
      pool.leave(this);
      throw error;
    });
    this.link = link;
    if (this.closed) this.release();
    link.closed.on((reason) => {
      if (this.link !== link) return;
      this.link = undefined;
      pool.leave(this);
      pool.trouble = reason;
      this.reopenSoon();
    });
    return link;
  }

  /** Without waiting for a call, so that notifications go on and readiness is known. */
  private reopenSoon(): void {
    const { pool, log } = this.options;
    clearTimeout(this.retry);
    if (this.closed || pool.closed) return;
    this.retry = setTimeout(() => {
      if (pool.closed || this.link) return;
      this.reopen().catch((error) => {
        log.debug(`The server is not back: ${describe(error)}`);
        this.reopenSoon();
      });
    }, this.backoff.next()).unref();
  }
}
