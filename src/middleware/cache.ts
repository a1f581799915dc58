/** Results that a server marks as reusable (2026-07-28, "Caching"). */
import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { detach } from '../json/bytes.js';
import { Json } from '../json/json.js';
import { Cancel, LONGEST_DELAY, settles } from '../protocol/cancel.js';
import { type Notification, newRequest, type Request, type Response, resultResponse } from '../protocol/message.js';
import { CLIENT_INFO, capabilitiesOf, LOG_LEVEL, metaOf, modernMeta, PROGRESS_TOKEN } from '../protocol/meta.js';
import { ACKNOWLEDGED, CACHEABLE, LISTEN, LISTS } from '../protocol/methods.js';
import { type Call, type Middleware, type Principal, type Service, wrap } from '../protocol/service.js';
import { byteCount, type Duration, milliseconds, type Size } from '../protocol/units.js';
import { filterOf, resourceTopic, topicsFor } from '../wire/topics.js';

export interface CacheOptions {
  /** The most bytes of results. Default: `64MiB`. */
  maxSize?: Size | undefined;
  /** The longest that a result is kept, whatever its `ttlMs`. Default: `5m`. */
  maxTtl?: Duration | undefined;
}

/** Each entry holds a subscription, so their number is bounded too. */
const MAX_ENTRIES = 1000;
/** A miss waits this long for its subscription. If that is not live by then, the result is not kept. */
const LISTEN_TIME = 1000;
/** The `_meta` keys that differ between calls and say nothing of the result. */
const INCIDENTAL = [PROGRESS_TOKEN, LOG_LEVEL, CLIENT_INFO, 'traceparent', 'tracestate', 'baggage'];

/** One result, from before it is asked for: a change that is announced meanwhile must keep it out. */
interface Entry {
  /** Fires when it is stale, or has left the cache. */
  readonly gone: Cancel;
  result: Json;
}

function digest(...parts: unknown[]): string {
  return hash('sha256', JSON.stringify(parts), 'base64url');
}

/** Another token is another authorization context, even for one principal. Strangers have none. */
function privateKey(key: string, { id, scopes, token, env, anonymous }: Principal): string | undefined {
  return anonymous ? undefined : digest(key, id, scopes, token, env);
}

/** The topics that announce a change to a request's result. */
function topicsAffecting({ method, params }: Request): string[] {
  const uri = method === 'resources/read' ? params.get('uri')?.string : undefined;
  const lists = LISTS.filter((list) => method.startsWith(`${list.name}/`)).map((list) => list.changed);
  return uri === undefined ? lists : [...lists, resourceTopic(uri)];
}

/** One budget, for any number of servers. */
export class ResultCache {
  readonly entries: LRUCache<string, Entry>;
  readonly maxTtl: number;
  private servers = 0;

  /** Throws UsageError. */
  constructor({ maxSize = '64MiB', maxTtl = '5m' }: CacheOptions) {
    // A timer ends each entry, and cannot wait for a month.
    this.maxTtl = Math.min(milliseconds(maxTtl, '--cache-max-ttl'), LONGEST_DELAY - 1);
    this.entries = new LRUCache({
      max: MAX_ENTRIES,
      maxSize: byteCount(maxSize, '--cache-size'),
      sizeCalculation: (entry) => entry.result.bytes.length,
      ttlAutopurge: true,
      dispose: (entry) => queueMicrotask(() => entry.gone.fire('The result has left the cache')),
    });
  }

  /** The part of the cache that is in front of one Service. */
  before(next: Service): CachedServer {
    return new CachedServer(this, next, this.servers++);
  }
}

export class CachedServer {
  private readonly open = new Set<Entry>();
  private readonly byTopic = new Map<string, Set<Entry>>();
  /** The requests whose last result could not be kept. They go through with no subscription. */
  private readonly unkept = new LRUCache<string, true>({ max: MAX_ENTRIES });
  private closed = false;

  constructor(
    private readonly cache: ResultCache,
    private readonly next: Service,
    private readonly id: number,
  ) {}

  request(request: Request, call: Call): Promise<Response> {
    const { method, params } = request;
    // A legacy session's answers rest on its state, and carry no hints.
    if (call.session || this.closed) return this.next.request(request, call);
    if (method === LISTEN) {
      // Whoever hears of a change asks again at once, perhaps before our own subscription has heard.
      const notify = (notification: Notification): void => {
        this.heard(notification);
        call.peer.notify(notification);
      };
      return this.next.request(request, { ...call, peer: { notify } });
    }
    if (!CACHEABLE.includes(method) || params.get('inputResponses') || params.get('requestState')) {
      return this.next.request(request, call);
    }
    const key = digest(this.id, call.server, method, params.with('_meta', metaOf(params).without(INCIDENTAL)).bytes);
    const own = privateKey(key, call.principal);
    const hit = (own === undefined ? undefined : this.lookUp(own)) ?? this.lookUp(key);
    return hit ? Promise.resolve(hit) : this.fetch(request, call, key, own);
  }

  close(): void {
    this.closed = true;
    for (const entry of this.open) entry.gone.fire('The cache has closed');
  }

  private lookUp(key: string): Response | undefined {
    const { entries } = this.cache;
    const result = entries.get(key)?.result;
    // The client's own clock starts now, so it is given only what is left.
    return result && resultResponse(result.with('ttlMs', Math.max(0, Math.floor(entries.getRemainingTTL(key)))));
  }

  private async fetch(request: Request, call: Call, key: string, own: string | undefined): Promise<Response> {
    const entry: Entry = { gone: new Cancel(), result: Json.EMPTY };
    let kept = false;
    try {
      const watched = !this.unkept.has(own ?? key) && (await call.cancel.race(this.watch(entry, request, call)));
      const response = await this.next.request(request, call);
      const { result = Json.EMPTY } = response;
      const ttl = Math.floor(Math.min(result.get('ttlMs')?.number ?? 0, this.cache.maxTtl));
      const place = result.get('cacheScope')?.string === 'public' ? key : own;
      if (ttl <= 0 || place === undefined || result.get('resultType')?.string !== 'complete') {
        this.unkept.set(own ?? key, true);
        return response;
      }
      this.unkept.delete(own ?? key);
      if (watched && !entry.gone.reason) kept = this.keep(place, entry, result, ttl);
      return response;
    } finally {
      if (!kept) entry.gone.fire('The result is not kept');
    }
  }

  /** False if it is too large. */
  private keep(place: string, entry: Entry, result: Json, ttl: number): boolean {
    const { entries } = this.cache;
    entry.result = Json.raw(detach(result.bytes));
    entries.set(place, entry, { ttl });
    entry.gone.on(() => {
      if (entries.peek(place) === entry) entries.delete(place);
    });
    return entries.has(place);
  }

  /** Subscribes for the entry's lifetime. Says whether changes will be heard, or the server announces none. */
  private watch(entry: Entry, request: Request, { principal, server }: Call): Promise<boolean> {
    const topics = topicsAffecting(request);
    this.index(entry, topics);
    if (topics.length === 0) return Promise.resolve(true);
    const meta = modernMeta(capabilitiesOf(request), metaOf(request.params).get(CLIENT_INFO));
    const listen = newRequest(
      LISTEN,
      Json.raw(detach(Json.object({ notifications: filterOf(topics), _meta: meta }).bytes)),
    );
    const live = new Promise<void>((resolve) => {
      let acknowledged = false;
      const notify = (notification: Notification): void => {
        if (notification.method !== ACKNOWLEDGED) this.heard(notification);
        acknowledged = true;
        resolve();
      };
      const ended = (declined: boolean): void => {
        if (acknowledged || !declined) entry.gone.fire('Changes are no longer heard');
        resolve();
      };
      const call = { principal, server, session: undefined, headers: undefined, peer: { notify }, cancel: entry.gone };
      this.next.request(listen, call).then(
        (response) => ended(response.error !== undefined),
        () => ended(false),
      );
    });
    return settles(live, LISTEN_TIME);
  }

  private index(entry: Entry, given: readonly string[]): void {
    const topics = structuredClone(given);
    this.open.add(entry);
    for (const topic of topics) this.byTopic.set(topic, (this.byTopic.get(topic) ?? new Set()).add(entry));
    entry.gone.on(() => {
      this.open.delete(entry);
      for (const topic of topics) {
        const entries = this.byTopic.get(topic);
        if (entries?.delete(entry) && entries.size === 0) this.byTopic.delete(topic);
      }
    });
  }

  private heard(change: Notification): void {
    if (this.byTopic.size === 0) return;
    for (const topic of topicsFor(change)) {
      for (const entry of this.byTopic.get(topic) ?? []) entry.gone.fire('The server announced a change');
    }
  }
}

/** Reuses lists and resources for as long as their server allows. Put it after `policy`. Throws UsageError. */
export function cache(options: CacheOptions = {}): Middleware {
  const results = new ResultCache(options);
  return (next) => {
    const cached = results.before(next);
    return wrap(next, {
      request: (request, call) => cached.request(request, call),
      close() {
        cached.close();
        return next.close();
      },
    });
  };
}
