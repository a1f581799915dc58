import { Json } from '../json/json.js';
import { Cancel } from '../protocol/cancel.js';
import { Code, Failure } from '../protocol/errors.js';
import type { Link } from '../protocol/link.js';
import { errorCode, type Notification, newRequest, type Response } from '../protocol/message.js';
import { ACKNOWLEDGED, LISTEN } from '../protocol/methods.js';
import { ownCall, type Principal } from '../protocol/service.js';
import { Backoff } from '../wire/backoff.js';
import { filterOf, topicsOf } from '../wire/topics.js';

const ACKNOWLEDGE_TIME = 30_000;
/** A stream that lasts this long was not turned away, so the next one opens without a long wait. */
const STEADY = 1000;

export interface FeedOwner {
  readonly principal: Principal;
  readonly meta: Json;
  /** The feeds whose stream has ended and is not yet open again. Each adds and removes itself. */
  readonly interrupted: Set<Feed>;
  deliver(notification: Notification, feed: Feed): void;
  /** It is listening again after a gap, in which changes may have been missed. */
  resumed(feed: Feed): void;
}

/** One upstream `subscriptions/listen`, kept open on one link after another, whatever goes wrong. */
export class Feed {
  /** How many listeners hold it. */
  users = 0;
  /** The topics that the server agreed to. */
  honored = new Set<string>();
  private ready: Promise<Response | undefined> = Promise.resolve(undefined);
  private stopped = new Cancel();
  /** Set between two tries: makes the next one now. */
  private wake: (() => void) | undefined = undefined;
  private readonly backoff = new Backoff(30_000);

  constructor(
    private readonly owner: FeedOwner,
    readonly topics: readonly string[],
  ) {}

  /** `again` is true if the link has had a try before. */
  start(link: Link, again = false): void {
    this.stopped.fire('The subscription is being renewed');
    this.stopped = new Cancel();
    this.wake = undefined;
    const ready = new Promise<Response | undefined>((resolve, reject) => {
      this.listen(link, again, resolve).catch(reject);
    });
    ready.catch(() => {});
    this.ready = ready;
  }

  /** Resolves when the server has acknowledged a stream that is still open, or with its error. Rejects with a Failure. */
  live(): Promise<Response | undefined> {
    this.wake?.();
    return this.ready;
  }

  stop(): void {
    this.wake = undefined;
    this.owner.interrupted.delete(this);
    this.stopped.fire('No one is listening');
  }

  private async listen(link: Link, again: boolean, settle: (refusal: Response | undefined) => void): Promise<void> {
    const { owner, stopped } = this;
    const cancel = new Cancel();
    stopped.on((reason) => cancel.fire(reason));
    const silence = (): void => cancel.fire(new Failure('timeout', 'The server did not acknowledge the subscription'));
    const timer = setTimeout(silence, ACKNOWLEDGE_TIME).unref();
    let since: number | undefined;
    const notify = (notification: Notification): void => {
      if (notification.method !== ACKNOWLEDGED) {
        owner.deliver(notification, this);
        return;
      }
      clearTimeout(timer);
      since = performance.now();
      this.honored = topicsOf(notification.params);
      owner.interrupted.delete(this);
      settle(undefined);
      if (again) owner.resumed(this);
    };
    const request = newRequest(LISTEN, Json.object({ notifications: filterOf(this.topics), _meta: owner.meta }));
    const outcome = await link.request(request, ownCall(owner.principal, cancel, { notify })).catch(Failure.from);
    clearTimeout(timer);
    if (!stopped.reason && !this.isFinal(outcome)) {
      if (since !== undefined) owner.interrupted.add(this);
      if (since !== undefined && performance.now() - since > STEADY) this.backoff.reset();
      this.rest(link);
    }
    if (outcome instanceof Failure) throw outcome;
    settle(outcome.error && outcome);
  }

  /** A server ends a stream on which it has nothing to send, and one without the method will not gain it. */
  private isFinal(outcome: Response | Failure): boolean {
    if (outcome instanceof Failure) return false;
    return outcome.error ? errorCode(outcome) === Code.methodNotFound : this.honored.size === 0;
  }

  private rest(link: Link): void {
    const wake = (): void => this.start(link, true);
    this.wake = wake;
    if (link.closed.reason) return;
    const timer = setTimeout(wake, this.backoff.next()).unref();
    this.stopped.on(() => clearTimeout(timer));
  }
}
