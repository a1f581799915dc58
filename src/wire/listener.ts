import { Json } from '../json/json.js';
import { type Notification, newNotification } from '../protocol/message.js';
import { ACKNOWLEDGED } from '../protocol/methods.js';
import type { Peer } from '../protocol/service.js';
import { STATUS } from '../protocol/tasks.js';
import { tagged, topicsFor, topicsOf } from './topics.js';

/** As many as a subscription can name resources. */
const MAX_EARLY = 10_000;

/** The client's end of one `subscriptions/listen`. A server may announce a change before we have acknowledged. */
export class Listener {
  /** The changes that wait for the acknowledgment: the latest for each list, resource or task. */
  private early: Map<string, Notification> | undefined = new Map();

  constructor(
    private readonly id: Json,
    private readonly peer: Peer,
  ) {}

  /** `filter` is what will be heard. */
  acknowledge(filter: Json): void {
    const params = Json.object({ notifications: filter });
    this.peer.notify(tagged(newNotification(ACKNOWLEDGED, params), this.id));
    this.acknowledged(params);
  }

  /** The client has been sent an acknowledgment with these params. */
  acknowledged(params: Json): void {
    const { early } = this;
    this.early = undefined;
    if (!early?.size) return;
    const honored = topicsOf(params).add(STATUS);
    for (const change of early.values()) if (topicsFor(change).some((topic) => honored.has(topic))) this.notify(change);
  }

  notify(change: Notification): void {
    const { early } = this;
    const { method, params } = change;
    if (!early) this.peer.notify(tagged(change, this.id));
    else if (early.size < MAX_EARLY)
      early.set(`${method} ${(params.get('uri') ?? params.get('taskId'))?.bytes}`, change);
  }
}
