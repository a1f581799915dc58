import { Cancel, settles } from '../protocol/cancel.js';
import { describe, Failure } from '../protocol/errors.js';
import type { Link } from '../protocol/link.js';
import type { Log } from '../protocol/log.js';
import { errorMessage, type Notification, newRequest, type Request, type Response } from '../protocol/message.js';
import { INITIALIZED } from '../protocol/methods.js';
import { type Call, ownCall, type Principal, type Session } from '../protocol/service.js';
import { Backoff } from '../wire/backoff.js';
import { ListWatch } from './list-watch.js';
import type { Greeted, Pool, Tenant } from './pool.js';
import { Slot } from './slot.js';

const MAX_SUBSCRIPTIONS = 10_000;
const RESTORE_TIME = 10_000;
/** The key of the log level. A subscription's starts with a space. */
const LEVEL = '';

function keyOf({ params }: Request): string {
  return ` ${params.get('uri')?.string}`;
}

/** One server as one legacy session sees it. What the client has set up is replayed on each new link. */
export class SessionUpstream {
  private readonly slot: Slot;
  private readonly lists = new ListWatch();
  private greeting: Response | undefined = undefined;
  private initialized: Notification | undefined = undefined;
  /** The requests to replay: the log level, and each subscription by its URI. */
  private readonly state = new Map<string, Request>();
  /** How many new subscriptions the server has yet to answer. */
  private subscribing = 0;
  /** The latest call's, so that our own requests carry a token that is still good. */
  private principal: Principal;

  constructor(
    private readonly session: Session,
    private readonly greet: (session: Session, tenant: Tenant) => Promise<Greeted>,
    pool: Pool,
    private readonly log: Log,
  ) {
    this.principal = session.principal;
    const listening = (): boolean => this.subscriptions > 0;
    this.slot = new Slot({ pool, log, open: (tenant) => this.open(tenant), listening });
    session.closed.on(() => this.slot.close());
  }

  /** Answers `initialize`. */
  async start(call: Call): Promise<Response> {
    await call.cancel.race(this.slot.acquire()).catch((error) => {
      if (!this.greeting?.error) throw error;
    });
    return this.greeting as Response;
  }

  request(request: Request, call: Call): Promise<Response> {
    const { method } = request;
    this.principal = call.principal;
    if (method === 'resources/subscribe') return this.subscribe(request, call);
    if (method === 'logging/setLevel') return this.remember(LEVEL, request, call);
    if (method !== 'resources/unsubscribe') return this.lists.note(request, this.slot.request(request, call));
    const key = keyOf(request);
    // Now, so that a new link does not restore it; and at the answer, after a subscription that was still under way.
    this.state.delete(key);
    return this.slot.request(request, call).finally(() => this.state.delete(key));
  }

  notify(notification: Notification): void {
    if (notification.method !== INITIALIZED) this.slot.notify(notification);
    else if (!this.initialized) {
      // While a link is opening, the replay sends it.
      this.initialized = notification;
      this.slot.link?.notify(notification);
    }
  }

  private get subscriptions(): number {
    return this.state.size - (this.state.has(LEVEL) ? 1 : 0);
  }

  private async subscribe(request: Request, call: Call): Promise<Response> {
    const key = keyOf(request);
    if (this.state.has(key)) return this.remember(key, request, call);
    if (this.subscriptions + this.subscribing >= MAX_SUBSCRIPTIONS)
      throw new Failure('overloaded', `A session can subscribe to ${MAX_SUBSCRIPTIONS} resources`);
    this.subscribing++;
    return this.remember(key, request, call).finally(() => this.subscribing--);
  }

  private remember(key: string, request: Request, call: Call): Promise<Response> {
    return this.slot.request(request, call).then((response) => {
      if (response.result) this.state.set(key, request);
      return response;
    });
  }

  private async open(tenant: Tenant): Promise<Link> {
    const { session } = this;
    const [link, response] = await this.greet({ ...session, principal: this.principal }, tenant);
    this.greeting ??= response;
    if (response.error) throw new Failure('unavailable', `The server refused the handshake: ${errorMessage(response)}`);
    if (this.initialized) link.notify(this.initialized);
    const restoring = [...this.state].map(([key, request]) => this.restore(link, key, request));
    if (restoring.length > 0) await settles(Promise.all(restoring), RESTORE_TIME);
    this.lists.recheck(
      (method) => this.own(link, newRequest(method)),
      (changed) => session.peer.notify(changed),
    );
    return link;
  }

  private own(link: Link, request: Request): Promise<Response> {
    return link.request(request, ownCall(this.principal, new Cancel(), this.session.peer));
  }

  /** Resolves after one try. A server that has just started may not be ready, so more follow until one works. */
  private async restore(link: Link, key: string, request: Request, backoff = new Backoff(60_000)): Promise<void> {
    if (link.closed.reason || this.state.get(key) !== request) return;
    const problem = await this.own(link, request).then((response) => response.error && 'it was refused', describe);
    if (problem === undefined) return;
    this.log.debug(`${request.method} is not yet restored: ${problem}`);
    setTimeout(() => this.restore(link, key, request, backoff), backoff.next()).unref();
  }
}
