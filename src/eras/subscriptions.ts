import type { Json } from '../json/json.js';
import { settles } from '../protocol/cancel.js';
import { Code, Failure } from '../protocol/errors.js';
import type { Link } from '../protocol/link.js';
import { errorResponse, type Notification, type Request, type Response } from '../protocol/message.js';
import type { Call, Principal } from '../protocol/service.js';
import { Listener } from '../wire/listener.js';
import { filterOf, LIST_TOPICS, topicsFor, topicsOf, uriOf } from '../wire/topics.js';
import { Feed, type FeedOwner } from './feed.js';

const MAX_PER_LISTEN = 10_000;
const MAX_TOPICS = 100_000;
/** After a restart, calls wait this long for subscriptions, so that the changes they make are heard. */
const RESTORE_TIME = 5000;

interface Topic {
  readonly feed: Feed;
  readonly listeners: Set<Listener>;
}

export interface SubscriptionHooks {
  /** On whose behalf the server is listened to. */
  principal(): Principal;
  /** Sees each change before the listeners do. */
  onChange(notification: Notification): void;
  /** Changes to lists may have been missed. */
  onGap(): void;
}

/** Lets any number of listeners share upstream subscriptions. Each topic is in one Feed, so each change comes once. */
export class Subscriptions implements FeedOwner {
  listeners = 0;
  readonly interrupted = new Set<Feed>();
  private readonly topics = new Map<string, Topic>();
  private readonly feeds = new Set<Feed>();

  constructor(
    readonly meta: Json,
    private readonly hooks: SubscriptionHooks,
  ) {}

  get principal(): Principal {
    return this.hooks.principal();
  }

  /** Serves a `subscriptions/listen` until it is cancelled. */
  async listen(request: Request, call: Call, acquire: () => Promise<Link>): Promise<Response> {
    if (request.params.get('notifications')?.type !== 'object') {
      return errorResponse(Code.invalidParams, '"notifications" must be an object');
    }
    const wanted = [...topicsOf(request.params)];
    if (wanted.length > MAX_PER_LISTEN) {
      return errorResponse(Code.invalidParams, `A subscription can name at most ${MAX_PER_LISTEN} resources`);
    }
    const listener = new Listener(request.id, call.peer);
    let feeds: Feed[] = [];
    this.listeners++;
    try {
      const link = await call.cancel.race(acquire());
      feeds = this.hold(wanted, link);
      for (const name of wanted) this.topics.get(name)?.listeners.add(listener);
      const live = (): Promise<(Response | undefined)[]> => Promise.all(feeds.map((feed) => feed.live()));
      const answers = live().catch((error) => (link.closed.reason ? acquire().then(live) : Promise.reject(error)));
      const refusal = (await call.cancel.race(answers)).find((answer) => answer);
      if (refusal) return refusal;
      const isHonored = (name: string): boolean => this.topics.get(name)?.feed.honored.has(name) === true;
      for (const name of wanted) if (!isHonored(name)) this.topics.get(name)?.listeners.delete(listener);
      listener.acknowledge(filterOf(wanted.filter(isHonored)));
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
    await this.awaitLive([...this.feeds]);
  }

  /** Opens again, now, the streams that have ended. */
  mend(): Promise<void> {
    return this.awaitLive([...this.interrupted]);
  }

  deliver(notification: Notification, feed?: Feed): void {
    this.hooks.onChange(notification);
    // A change can match several of a listener's topics, and come on the feed of each. The first topic's counts.
    const seen = new Set<Listener>();
    for (const name of topicsFor(notification)) {
      const topic = this.topics.get(name);
      for (const listener of topic?.listeners ?? []) {
        if (!seen.has(listener) && (!feed || topic?.feed === feed)) listener.notify(notification);
        seen.add(listener);
      }
    }
  }

  resumed(feed: Feed): void {
    if (feed.topics.some((name) => uriOf(name) === undefined)) this.hooks.onGap();
  }

  close(): void {
    for (const feed of this.feeds) this.remove(feed);
  }

  /** Calls wait for one try of each feed. After that, it goes on trying by itself. */
  private async awaitLive(feeds: readonly Feed[]): Promise<void> {
    await settles(Promise.allSettled(feeds.map((feed) => feed.live())), RESTORE_TIME);
    for (const feed of feeds) this.interrupted.delete(feed);
  }

  private hold(wanted: readonly string[], link: Link): Feed[] {
    const missing = wanted.filter((name) => !this.topics.has(name));
    if (this.topics.size + missing.length > MAX_TOPICS) {
      throw new Failure('overloaded', `More than ${MAX_TOPICS} resources are subscribed to`);
    }
    const uris = missing.filter((name) => uriOf(name) !== undefined);
    // The lists have a feed of their own: it is seldom let go, and would keep its resources subscribed with it.
    if (uris.length < missing.length) this.add(LIST_TOPICS, link);
    if (uris.length > 0) this.add(uris, link);
    const feeds = [...new Set(wanted.map((name) => (this.topics.get(name) as Topic).feed))];
    for (const feed of feeds) feed.users++;
    return feeds;
  }

  private add(topics: readonly string[], link: Link): void {
    const feed = new Feed(this, topics);
    for (const name of topics) this.topics.set(name, { feed, listeners: new Set() });
    this.feeds.add(feed);
    feed.start(link);
  }

  private remove(feed: Feed): void {
    feed.stop();
    if (this.feeds.delete(feed)) for (const name of feed.topics) this.topics.delete(name);
  }
}
