import type { Json } from '../json/json.js';
import type { Cancel } from '../protocol/cancel.js';
import { type Notification, newRequest, type Request, type Response } from '../protocol/message.js';
import { LISTS } from '../protocol/methods.js';
import type { Call } from '../protocol/service.js';
import { Listener } from '../wire/listener.js';
import { filterOf, topicsFor, topicsOf, uriOf } from '../wire/topics.js';

/** `subscriptions/listen` on a legacy server, by `resources/subscribe` and the notifications that it sends unasked. */
export class LegacyListens {
  private readonly listens = new Map<Listener, Set<string>>();
  private readonly resources = new Map<string, { users: number; subscribed: Promise<boolean> }>();

  constructor(
    private readonly capabilities: Json,
    private readonly send: (request: Request) => Promise<Response>,
    private readonly closed: Cancel,
  ) {}

  /** Lasts until the call is cancelled or the link closes. */
  async listen(request: Request, call: Call): Promise<Response> {
    const wanted = [...topicsOf(request.params)];
    const subscribes = this.capabilities.get('resources')?.get('subscribe')?.value === true;
    const uris = subscribes ? wanted.flatMap((topic) => uriOf(topic) ?? []) : [];
    const live = new Map(uris.map((uri) => [uri, this.subscribe(uri)]));
    const listener = new Listener(request.id, call.peer);
    this.listens.set(listener, new Set(wanted));
    try {
      const accepted = await call.cancel.race(
        Promise.all(wanted.map((topic) => live.get(uriOf(topic) ?? '') ?? this.announces(topic))),
      );
      const honored = wanted.filter((_topic, index) => accepted[index]);
      this.listens.set(listener, new Set(honored));
      listener.acknowledge(filterOf(honored));
      return await this.closed.race(new Promise<never>((_resolve, reject) => call.cancel.on(reject)));
    } finally {
      this.listens.delete(listener);
      for (const uri of uris) this.unsubscribe(uri);
    }
  }

  deliver(notification: Notification): void {
    const topics = topicsFor(notification);
    for (const [listener, held] of this.listens)
      if (topics.some((topic) => held.has(topic))) listener.notify(notification);
  }

  private announces(topic: string): boolean {
    const list = LISTS.find(({ changed }) => changed === topic);
    return list !== undefined && this.capabilities.get(list.name)?.get('listChanged')?.value === true;
  }

  private subscribe(uri: string): Promise<boolean> {
    const resource = this.resources.get(uri) ?? {
      users: 0,
      subscribed: this.send(newRequest('resources/subscribe', { uri })).then((response) => !response.error),
    };
    resource.users++;
    this.resources.set(uri, resource);
    return resource.subscribed;
  }

  private unsubscribe(uri: string): void {
    const resource = this.resources.get(uri);
    if (!resource || --resource.users > 0) return;
    this.resources.delete(uri);
    this.send(newRequest('resources/unsubscribe', { uri })).catch(() => {});
  }
}
