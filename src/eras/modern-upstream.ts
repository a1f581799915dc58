import { Json } from '../json/json.js';
import { Cancel } from '../protocol/cancel.js';
import { FERRY } from '../protocol/identity.js';
import type { Connector, Link } from '../protocol/link.js';
import { type Notification, newRequest, type Request, type Response } from '../protocol/message.js';
import { LOG_LEVEL, metaOf, modernMeta, wantsLog } from '../protocol/meta.js';
import { LISTEN, LOG } from '../protocol/methods.js';
import { type Call, type Context, ownCall, type Peer, type Principal } from '../protocol/service.js';
import { ToolCatalog } from '../wire/tool-catalog.js';
import { concernsSession, FILTER_KEYS } from '../wire/topics.js';
import type { Introduction } from './detect.js';
import { ListWatch } from './list-watch.js';
import { MirrorGuard } from './mirror-guard.js';
import type { Opener } from './opener.js';
import type { Pool } from './pool.js';
import { operatorPeer } from './server-logs.js';
import { Slot } from './slot.js';
import { Subscriptions } from './subscriptions.js';

/** Whom one upstream serves. */
export interface Audience extends Introduction {
  /** The latest caller's, so that our own requests carry a token that is still good. */
  principal: Principal;
  /** True if callers are strangers to each other. */
  readonly shared: boolean;
}

export interface Shared {
  readonly kind: Connector['kind'];
  readonly context: Context;
  readonly pool: Pool;
  readonly opener: Opener;
}

/** One server as the modern requests of one audience see it: through restarts, and whichever era it speaks. */
export class ModernUpstream {
  readonly slot: Slot;
  private readonly meta: Json;
  private readonly catalog: ToolCatalog;
  private readonly guard: MirrorGuard;
  private readonly subscriptions: Subscriptions;
  private readonly lists = new ListWatch();
  private readonly operator: Peer;
  /** The calls in flight that asked for logs. */
  private readonly logging = new Set<{ request: Request; call: Call }>();
  private followsLists = false;
  /** The way back to a local outlet's one client. */
  private onlyClient: Peer | undefined = undefined;

  constructor(
    private readonly shared: Shared,
    readonly audience: Audience,
  ) {
    const { log } = shared.context;
    this.meta = modernMeta(audience.declared, audience.clientInfo ?? FERRY);
    this.operator = operatorPeer(log);
    this.catalog = new ToolCatalog((params, cancel) => this.listTools(params, cancel));
    this.guard = new MirrorGuard(this.catalog, log, () => shared.opener.era === 'legacy');
    this.subscriptions = new Subscriptions(this.meta, {
      principal: () => audience.principal,
      onChange: ({ method }) => method === 'notifications/tools/list_changed' && this.catalog.invalidate(),
      onGap: () => this.recheckLists(),
    });
    this.slot = new Slot({
      pool: shared.pool,
      log,
      open: () => this.open(),
      // For each try, since the server may have been upgraded between two.
      send: (link, request, call) =>
        request.method === 'tools/call' ? this.guard.call(link, request, call) : link.request(request, call),
      listening: () => this.subscriptions.listeners > 0,
    });
  }

  request(request: Request, call: Call): Promise<Response> {
    const { slot, subscriptions } = this;
    const { link } = slot;
    this.audience.principal = call.principal;
    if (this.shared.context.local) this.onlyClient = call.peer;
    if (link && subscriptions.interrupted.size === 0) return this.route(request, call);
    // The changes that this call makes must be heard.
    const ready = link ? subscriptions.mend().then(() => slot.acquire()) : slot.acquire();
    return call.cancel.race(ready).then(() => this.route(request, call));
  }

  close(): void {
    this.subscriptions.close();
    this.slot.close();
  }

  private route(request: Request, call: Call): Promise<Response> {
    const { method, params } = request;
    // What an extension adds to a filter is not ours to merge with other listeners'.
    if (method === LISTEN && (params.get('notifications')?.without(FILTER_KEYS).members.length ?? 0) === 0) {
      return this.subscriptions.listen(request, call, () => this.slot.acquire());
    }
    const answer = this.lists.note(request, this.send(request, call));
    if (method !== 'tools/list') return answer;
    return answer.then((list) => (this.slot.link?.mirrorsHeaders ? this.guard.withoutInvalidTools(list) : list));
  }

  private send(request: Request, call: Call): Promise<Response> {
    if (!metaOf(request.params).get(LOG_LEVEL)) return this.slot.request(request, call);
    const entry = { request, call };
    this.logging.add(entry);
    return this.slot.request(request, call).finally(() => this.logging.delete(entry));
  }

  private own(method: string, params: Json, cancel: Cancel): Promise<Response> {
    return this.slot.request(
      newRequest(method, params.with('_meta', this.meta)),
      ownCall(this.audience.principal, cancel),
    );
  }

  private listTools(params: Json, cancel: Cancel): Promise<Response> {
    const { link } = this.slot;
    // A server on HTTP checks the headers too, and so tells us of a change; it needs no stream held open.
    if (link && !link.mirrorsHeaders && !this.followsLists) {
      this.followsLists = true;
      this.subscriptions.followLists(link);
    }
    return this.own('tools/list', params, cancel);
  }

  private recheckLists(): void {
    this.catalog.invalidate();
    if (this.subscriptions.listeners === 0) return;
    this.lists.recheck(
      (method) => this.own(method, Json.EMPTY, new Cancel()),
      (changed) => this.subscriptions.deliver(changed),
    );
  }

  private async open(): Promise<Link> {
    const { opener, pool } = this.shared;
    const { principal } = this.audience;
    pool.admit(this.slot);
    const link = await opener.open(principal, this.audience);
    link.peer = { notify: (notification) => this.unattributed(notification), unattributed: this.operator };
    await this.subscriptions.restore(link);
    pool.replenish(principal);
    this.catalog.invalidate();
    setImmediate(() => this.slot.link === link && this.subscriptions.listeners > 0 && this.recheckLists());
    return link;
  }

  /** What names no call goes to a caller only if it can be no one else's. */
  private unattributed(notification: Notification): void {
    const { slot } = this;
    if (notification.method !== LOG) {
      // Changes reach a modern client only by subscription.
      if (!concernsSession(notification.method)) this.onlyClient?.notify(notification);
      return;
    }
    const alone = this.shared.context.local || (!this.audience.shared && slot.busy === 1 && !slot.link?.holding);
    if (!alone || this.logging.size === 0) this.operator.notify(notification);
    else [...this.logging].find(({ request }) => wantsLog(request, notification))?.call.peer.notify(notification);
  }
}
