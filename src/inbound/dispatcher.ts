import { Json } from '../json/json.js';
import { settles } from '../protocol/cancel.js';
import { describe, Failure } from '../protocol/errors.js';
import { type Notification, type Request, type Response, resultResponse, withId } from '../protocol/message.js';
import { SUBSCRIPTION_ID } from '../protocol/meta.js';
import { LISTEN } from '../protocol/methods.js';
import type { Call, Context, Principal, Service } from '../protocol/service.js';
import { Ticker, type Watch } from '../wire/ticker.js';

/** Given each request's one response, with its id, and with the failure if that is what the response reports. */
export type Done = (response: Response, failure: Failure | undefined) => void;

export function hasExpired(principal: Principal): boolean {
  return principal.expiresAt !== undefined && principal.expiresAt <= Date.now();
}

class Dispatched {
  readonly watch: Watch<Dispatched>;
  private since: number | undefined = undefined;
  private done: Done | undefined;

  constructor(
    private readonly owner: Dispatcher,
    readonly request: Request,
    private readonly call: Call,
    done: Done,
  ) {
    this.done = done;
    this.watch = owner.open.watch(this);
  }

  tick(now: number): void {
    this.since ??= now;
    const { maxTime } = this.owner;
    if (this.call.cancel.reason) this.fail(this.call.cancel.reason);
    else if (this.request.method === LISTEN) {
      if (hasExpired(this.call.principal)) this.stop(new Failure('unauthenticated', 'The token has expired'));
    } else if (now - this.since >= maxTime && this.request.method !== 'tasks/result') {
      this.stop(new Failure('timeout', `The call took longer than ${maxTime} ms (--max-time)`, { mayHaveRun: true }));
    }
  }

  finish(response: Response, failure?: Failure): void {
    const { done } = this;
    if (!done) return;
    this.done = undefined;
    this.watch.stop();
    try {
      done(withId(response, this.request.id), failure);
    } catch (error) {
      this.owner.context.log.error(`A response was not delivered: ${describe(error)}`);
    }
    if (this.owner.open.empty) this.owner.onIdle?.();
  }

  fail(error: unknown): void {
    if (!this.done) return;
    const failure = Failure.from(error);
    const level = failure.kind === 'internal' ? 'error' : 'debug';
    this.owner.context.log[level](describe(failure), { method: this.request.method.slice(0, 100) });
    this.finish(failure.toResponse(), failure);
  }

  /** Answers at once, whether or not what is behind heeds the cancellation. */
  stop(failure: Failure): void {
    this.fail(failure);
    this.call.cancel.fire(failure);
  }

  endSubscription(): void {
    const _meta = Json.object({ [SUBSCRIPTION_ID]: this.request.id });
    this.finish(resultResponse(Json.object({ resultType: 'complete', _meta })));
    this.call.cancel.fire('The server is shutting down');
  }
}

/** Hands requests from every binding to the Service, and sees that each gets exactly one answer in bounded time. */
export class Dispatcher {
  readonly open: Ticker<Dispatched>;
  draining = false;
  onIdle: (() => void) | undefined = undefined;

  constructor(
    readonly service: Service,
    readonly context: Context,
    readonly maxTime: number,
  ) {
    this.open = new Ticker(Math.min(500, maxTime / 10));
  }

  request(request: Request, call: Call, done: Done): void {
    const dispatched = new Dispatched(this, request, call, done);
    try {
      if (this.draining && request.method === LISTEN) throw new Failure('overloaded', 'The server is shutting down');
      this.service.request(request, call).then(
        (response) => dispatched.finish(response),
        (error) => dispatched.fail(error),
      );
    } catch (error) {
      dispatched.fail(error);
    }
  }

  /** As `request`, in the form of a Service's. */
  send(request: Request, call: Call): Promise<Response> {
    return new Promise((resolve, reject) => {
      this.request(request, call, (response, failure) => (failure ? reject(failure) : resolve(response)));
    });
  }

  notify(notification: Notification, call: Call): void {
    try {
      this.service.notify(notification, call);
    } catch (error) {
      this.context.log.error(`A notification was not delivered: ${describe(error)}`);
    }
  }

  /** Ends subscriptions, gives calls `ms` to finish, and fails the rest. */
  async drain(ms: number): Promise<void> {
    this.draining = true;
    for (const dispatched of this.open.targets())
      if (dispatched.request.method === LISTEN) dispatched.endSubscription();
    if (this.open.empty) return;
    const earlier = this.onIdle;
    const idle = new Promise<void>((resolve) => {
      this.onIdle = () => {
        earlier?.();
        resolve();
      };
    });
    await settles(idle, ms);
    const failure = new Failure('unavailable', 'The server shut down before the call ended (--drain)', {
      mayHaveRun: true,
    });
    for (const dispatched of this.open.targets()) dispatched.stop(failure);
  }
}
