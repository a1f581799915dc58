import { Json } from '../json/json.js';
import { Cancel } from '../protocol/cancel.js';
import { Failure } from '../protocol/errors.js';
import type { Link } from '../protocol/link.js';
import { type Notification, newRequest, type Response } from '../protocol/message.js';
import { ACKNOWLEDGED, LISTEN } from '../protocol/methods.js';
import { ownCall, type Principal } from '../protocol/service.js';
import { Backoff } from '../wire/backoff.js';
import { filterOf, topicsOf } from './topics.js';

const ACKNOWLEDGE_TIME = 30_000;

export interface FeedOwner {
  readonly principal: Principal;
  readonly meta: Json;
  deliver(notification: Notification, feed: Feed): void;
  /** It was listening again after a gap, in which changes may have been missed. */
  resumed(feed: Feed): void;
}

/** One upstream `subscriptions/listen`, kept open on one link after another. */
export class Feed {
  /** How many listeners hold it. */
  users = 0;
  /** The topics that the server agreed to. */
  honored = new Set<string>();
  /** Resolves when the server has acknowledged on the current link, or with its error. Rejects with a Failure. */
  ready: Promise<Response | undefined> = Promise.resolve(undefined);
  private cancel = new Cancel();

  constructor(
    private readonly owner: FeedOwner,
    readonly topics: readonly string[],
  ) {}

  start(link: Link): void {
    this.stop();
    const cancel = new Cancel();
    this.cancel = cancel;
    this.ready = new Promise((resolve, reject) => {
      const timer = setTimeout(
        () => reject(new Failure('timeout', 'The server did not acknowledge')),
        ACKNOWLEDGE_TIME,
      ).unref();
      const settle = (outcome: Response | Failure | undefined): void => {
        clearTimeout(timer);
        if (outcome instanceof Failure) reject(outcome);
        else resolve(outcome);
      };
      this.run(link, cancel, settle).catch(settle);
    });
    this.ready.catch(() => {});
  }

  stop(): void {
    this.cancel.fire('No one is listening');
  }

  private async run(
    link: Link,
    cancel: Cancel,
    settle: (outcome: Response | Failure | undefined) => void,
  ): Promise<void> {
    const { owner } = this;
    const request = newRequest(LISTEN, Json.object({ notifications: filterOf(this.topics), _meta: owner.meta }));
    const backoff = new Backoff();
    let rounds = 0;
    const notify = (notification: Notification): void => {
      if (notification.method !== ACKNOWLEDGED) {
        owner.deliver(notification, this);
        return;
      }
      this.honored = topicsOf(notification.params);
      settle(undefined);
      if (rounds++ > 0) owner.resumed(this);
    };
    const call = ownCall(owner.principal, cancel, { notify });
    while (!link.closed.reason) {
      const since = performance.now();
      const outcome = await link.request(request, call).catch(Failure.from);
      if (rounds === 0) return settle(outcome instanceof Failure || outcome.error ? outcome : undefined);
      // A server ends a stream on which it has nothing to send.
      if (this.honored.size === 0) return;
      if (performance.now() - since > 1000) backoff.reset();
      await cancel.sleep(backoff.next());
    }
    settle(link.closed.reason);
  }
}
