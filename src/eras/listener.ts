import type { Json } from '../json/json.js';
import type { Notification } from '../protocol/message.js';
import type { Peer } from '../protocol/service.js';
import { acknowledgment, tagged, topicsFor } from './topics.js';

/** As many as a subscription can name resources. */
const MAX_EARLY = 10_000;

/** The client's end of one `subscriptions/listen`. A server may announce a change before we have acknowledged. */
export class Listener {
  /** The changes that wait for the acknowledgment, one for each list or resource. */
  private early: Map<string, Notification> | undefined = new Map();

  constructor(
    private readonly id: Json,
    private readonly peer: Peer,
  ) {}

  acknowledge(topics: readonly string[]): void {
    const { early } = this;
    this.early = undefined;
    this.peer.notify(acknowledgment(topics, this.id));
    if (!early?.size) return;
    const honored = new Set(topics);
    for (const change of early.values()) if (topicsFor(change).some((topic) => honored.has(topic))) this.notify(change);
  }

  notify(change: Notification): void {
    if (!this.early) this.peer.notify(tagged(change, this.id));
    else if (this.early.size < MAX_EARLY) this.early.set(change.params.get('uri')?.string ?? change.method, change);
  }
}
