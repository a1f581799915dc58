/** Each replica has its own instance of the server, so a listener must hear the changes in all of them. */

import { Json } from '../json/json.js';
import { Cancel, settles } from '../protocol/cancel.js';
import { type Notification, newNotification, type Request, type Response, withParams } from '../protocol/message.js';
import { capabilitiesOf, withMeta } from '../protocol/meta.js';
import { ACKNOWLEDGED, RESOURCE_UPDATED } from '../protocol/methods.js';
import type { Call, Send } from '../protocol/service.js';
import { RELAYED } from '../protocol/tasks.js';
import { Listener } from '../wire/listener.js';
import { topicsOf, uriOf } from '../wire/topics.js';
import { sendCall } from './calls.js';
import type { Mesh } from './mesh.js';
import type { Replica } from './replica.js';

/** How often new replicas are looked for. */
const ROLL_CALL = 1000;
/** An acknowledgment waits this long for the other replicas, so that the next change is heard wherever it is made. */
const LIVE_TIME = 5000;
/** The wait before a replica whose server refused to be listened to is asked again. */
const AFTER_REFUSAL = 30_000;
const MAX_GAPS = 1000;

/** The subscriptions on other replicas for one caller and one filter. Any number of listeners share them. */
class Relay {
  readonly listeners = new Set<Listener>();
  readonly cancel = new Cancel();
  ready: Promise<unknown> | undefined = undefined;
  private readonly open = new WeakSet<Replica>();
  /** The replicas whose subscription broke, so that changes may have been missed. */
  private readonly gaps = new Set<string>();

  constructor(
    private readonly request: Request,
    /** The latest listener's, whose token is the freshest. */
    public call: Call,
  ) {}

  /** Resolves when those that were not yet listened to have answered. */
  cover(replicas: readonly Replica[]): Promise<unknown> {
    const missing = replicas.filter((replica) => !this.open.has(replica) && !this.cancel.reason);
    return Promise.all(missing.map((replica) => new Promise<void>((live) => this.listenTo(replica, live))));
  }

  private async listenTo(replica: Replica, live: () => void): Promise<void> {
    const cancel = new Cancel();
    const follow = cancel.fire.bind(cancel);
    const notify = (notification: Notification): void => {
      if (notification.method === ACKNOWLEDGED) {
        live();
        const topics = topicsOf(notification.params);
        if (topics.size === 0) cancel.fire('There is nothing to hear');
        if (this.gaps.delete(replica.instance)) for (const topic of topics) this.deliver(changeOf(topic));
      } else if (/^notifications\/(?:tools|prompts|resources)\//.test(notification.method)) this.deliver(notification);
    };
    this.open.add(replica);
    this.cancel.on(follow);
    const call = { ...this.call, peer: { notify }, cancel };
    const response = await sendCall(replica.open(), 'listen', this.request, call).catch(() => undefined);
    this.cancel.off(follow);
    live();
    if (cancel.reason) return;
    if (this.gaps.size >= MAX_GAPS) this.gaps.delete(this.gaps.values().next().value as string);
    this.gaps.add(replica.instance);
    if (response) await this.cancel.sleep(AFTER_REFUSAL).catch(() => {});
    this.open.delete(replica);
  }

  private deliver(change: Notification): void {
    for (const listener of this.listeners) listener.notify(change);
  }
}

function changeOf(topic: string): Notification {
  const uri = uriOf(topic);
  return uri === undefined ? newNotification(topic) : newNotification(RESOURCE_UPDATED, Json.object({ uri }));
}

export class Changes {
  private readonly relays = new Map<string, Relay>();
  private timer: NodeJS.Timeout | undefined = undefined;

  constructor(private readonly mesh: Mesh) {}

  /** Serves a `subscriptions/listen` by `here`, and adds what the other replicas hear. */
  async listen(request: Request, call: Call, here: Send): Promise<Response> {
    const { id, env, scopes } = call.principal;
    const filter = request.params.get('notifications')?.bytes;
    const key = JSON.stringify([id, env, scopes, call.server, filter, capabilitiesOf(request).bytes]);
    const relay = this.relays.get(key) ?? new Relay(withParams(request, withMeta(request.params, RELAYED, true)), call);
    this.relays.set(key, relay);
    this.timer ??= setInterval(() => this.cover([...this.relays.values()]), ROLL_CALL).unref();
    relay.call = call;
    relay.ready ??= settles(this.cover([relay]), LIVE_TIME);
    const listener = new Listener(request.id, call.peer);
    relay.listeners.add(listener);
    const notify = (notification: Notification): void => {
      call.peer.notify(notification);
      if (notification.method === ACKNOWLEDGED) listener.acknowledged(notification.params);
    };
    try {
      await call.cancel.race(relay.ready);
      return await here(request, { ...call, peer: { notify } });
    } finally {
      relay.listeners.delete(listener);
      if (relay.listeners.size === 0) this.remove(key, relay);
    }
  }

  private remove(key: string, relay: Relay): void {
    relay.cancel.fire('No one is listening');
    this.relays.delete(key);
    if (this.relays.size > 0) return;
    clearInterval(this.timer);
    this.timer = undefined;
  }

  /** While the store is down, listeners hear this replica alone. */
  private async cover(relays: readonly Relay[]): Promise<void> {
    const others = await this.mesh.others().catch(() => []);
    await Promise.all(relays.map((relay) => relay.cover(others)));
  }
}
