import type { Json } from '../json/json.js';
import { settles } from '../protocol/cancel.js';
import { Code, Failure } from '../protocol/errors.js';
import type { Link } from '../protocol/link.js';
import { errorResponse, type Notification, type Request, type Response } from '../protocol/message.js';
import type { Call, Peer, Principal } from '../protocol/service.js';
import { Feed, type FeedOwner } from './feed.js';
import { acknowledgment, LIST_TOPICS, tagged, topicsFor, topicsOf, uriOf } from './topics.js';

const MAX_PER_LISTEN = 10_000;
const MAX_TOPICS = 100_000;
/** After a restart, calls wait this long for subscriptions, so that the changes they make are heard. */
const RESTORE_TIME = 5000;

interface Listener {
  readonly id: Json;
  readonly peer: Peer;
}

interface Topic {
  readonly feed: Feed;
  readonly listeners: Set<Listener>;
}

export interface SubscriptionHooks {
  /** Sees each change before the listeners do. */
  onChange(notification: Notification): void;
  /** Changes to lists may have been missed. */
  onGap(): void;
}

/** Lets any number of listeners share upstream subscriptions. Each topic is in one Feed, so each change comes once. */
export class Subscriptions implements FeedOwner {
  listeners = 0;
  private readonly topics = new Map<string, Topic>();
  private readonly feeds = new Set<Feed>();

  constructor(
    readonly principal: Principal,
    readonly meta: Json,
    private readonly hooks: SubscriptionHooks,
  ) {}

  /** Serves a `subscriptions/listen` until it is cancelled. */
  async listen(request: Request, call: Call, acquire: () => Promise<Link>): Promise<Response> {
    if (request.params.get('notifications')?.type !== 'object') {
      return errorResponse(Code.invalidParams, '"notifications" must be an object');
    }
    const wanted = [...topicsOf(request.params)];
    if (wanted.length > MAX_PER_LISTEN) {
      return errorResponse(Code.invalidParams, `A subscription can name at most ${MAX_PER_LISTEN} resources`);
    }
    const listener: Listener = { id: request.id, peer: call.peer };
    let feeds: Feed[] = [];
    this.listeners++;
    try {
      feeds = this.hold(wanted, await call.cancel.race(acquire()));
      for (const feed of feeds) {
        const refusal = await call.cancel.race(feed.ready);
        if (refusal) return refusal;
      }
      const honored = wanted.filter((name) => this.topics.get(name)?.feed.honored.has(name));
      call.peer.notify(acknowledgment(honored, request.id));
      for (const name of honored) this.topics.get(name)?.listeners.add(listener);
      return await new Promise<never>((_resolve, reject) => call.cancel.on(reject));
    } finally {
      this.listeners--;
      for (const name of wanted) this.topics.get(name)?.listeners.delete(listener);
      for (const feed of feeds) if (--feed.users === 0) this.remove(feed);
    }
  }

  /** Follows the lists for our own sake, from now on. */
  followLists(link: Link): void {
    this.hold(LIST_TOPICS, link);
  }

  /** Moves to a new link. */
  async restore(link: Link): Promise<void> {
    if (this.feeds.size === 0) return;
    for (const feed of this.feeds) feed.start(link);
    await settles(Promise.allSettled([...this.feeds].map((feed) => feed.ready)), RESTORE_TIME);
  }

  deliver(notification: Notification, feed?: Feed): void {
    this.hooks.onChange(notification);
    const topics = topicsFor(notification).flatMap((name) => this.topics.get(name) ?? []);
    const own = topics.filter((topic) => !feed || topic.feed === feed);
    const listeners = own.length === 1 ? own[0]?.listeners : new Set(own.flatMap((topic) => [...topic.listeners]));
    for (const { id, peer } of listeners ?? []) peer.notify(tagged(notification, id));
  }

  resumed(feed: Feed): void {
    if (feed.topics.some((name) => uriOf(name) === undefined)) this.hooks.onGap();
  }

  close(): void {
    for (const feed of this.feeds) this.remove(feed);
  }

  private hold(wanted: readonly string[], link: Link): Feed[] {
    const missing = wanted.filter((name) => !this.topics.has(name));
    if (this.topics.size + missing.length > MAX_TOPICS) {
      throw new Failure('overloaded', `More than ${MAX_TOPICS} resources are subscribed to`);
    }
    if (missing.length > 0) {
      const uris = missing.filter((name) => uriOf(name) !== undefined);
      const feed = new Feed(this, uris.length < missing.length ? [...LIST_TOPICS, ...uris] : uris);
      for (const name of feed.topics) this.topics.set(name, { feed, listeners: new Set() });
      this.feeds.add(feed);
      feed.start(link);
    }
    const feeds = [...new Set(wanted.map((name) => (this.topics.get(name) as Topic).feed))];
    for (const feed of feeds) feed.users++;
    return feeds;
  }

  private remove(feed: Feed): void {
    feed.stop();
    if (this.feeds.delete(feed)) for (const name of feed.topics) this.topics.delete(name);
  }
}
