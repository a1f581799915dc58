import type { Bytes } from '../json/bytes.js';
import { Json } from '../json/json.js';
import type { Failure } from '../protocol/errors.js';
import {
  type Notification,
  newNotification,
  type Request,
  type Response,
  withParams,
  withResult,
} from '../protocol/message.js';
import { metaOf, PROGRESS_TOKEN, SUBSCRIPTION_ID, withMeta } from '../protocol/meta.js';
import { CANCELLED, LISTEN, PROGRESS } from '../protocol/methods.js';
import type { Call } from '../protocol/service.js';
import { InFlight } from './in-flight.js';

type Caller = Pick<Call, 'peer' | 'cancel' | 'session'>;

interface Pending<C> {
  readonly request: Request;
  readonly call: C;
  readonly token: Json | undefined;
  readonly resolve: (response: Response) => void;
  readonly reject: (failure: unknown) => void;
  readonly onCancel: (reason: Failure) => void;
}

/** Far from the other side's own ids, so that a debug print of one of its messages cannot pass for an answer. */
const FIRST_ID = 100_000;
/** How many 2025-11-25 tasks keep their progress token after their call was answered. */
const MAX_TASKS = 1000;

/** Some peers give every id back as a string, which the SDKs put up with. */
function numberOf(id: Json | undefined): number {
  return id?.number ?? Number(id?.string || -1);
}

/**
 * Lets many callers share one channel. Each request goes out under a fresh number, which is rewritten in all four
 * places that ids live: `id`, `progressToken`, `cancelled.requestId` and `subscriptionId`.
 */
export class Multiplexer<C extends Caller> {
  private readonly pending = new InFlight<number, Pending<C>>();
  private readonly tasks = new Map<number, Pick<Pending<C>, 'call' | 'token'>>();
  private nextId = FIRST_ID;

  /** `send` is given each request and each cancellation, with its call. It may throw a Failure to refuse a request. */
  constructor(private readonly send: (message: Request | Notification, call: C) => void) {}

  get size(): number {
    return this.pending.size;
  }

  request(request: Request, call: C): Promise<Response> {
    return new Promise((resolve, reject) => {
      if (call.cancel.reason) throw call.cancel.reason;
      const number = this.nextId++;
      const id = Json.raw(`${number}` as Bytes);
      const token = metaOf(request.params).get(PROGRESS_TOKEN);
      const params = token ? withMeta(request.params, PROGRESS_TOKEN, id) : request.params;
      const onCancel = (reason: Failure): void => {
        this.fail(id, reason);
        if (request.method === 'initialize') return;
        this.send(newNotification(CANCELLED, Json.object({ requestId: id, reason: reason.message })), call);
      };
      this.pending.set(number, { request, call, token, resolve, reject, onCancel });
      call.cancel.on(onCancel);
      try {
        this.send({ kind: 'request', id, method: request.method, params, extra: request.extra }, call);
      } catch (error) {
        this.fail(id, error);
      }
    });
  }

  /** The call that was sent under `id`, while it is unanswered. */
  callOf(id: Json | undefined): C | undefined {
    return this.pending.get(numberOf(id))?.call;
  }

  /** Answers a call. An answer that no one waits for is dropped. */
  settle(response: Response): void {
    const pending = this.take(response.id);
    if (!pending) return;
    const { request, call, token } = pending;
    if (token && request.params.get('task')) {
      this.tasks.set(numberOf(response.id), { call, token });
      if (this.tasks.size > MAX_TASKS) this.tasks.delete(this.tasks.keys().next().value as number);
    }
    if (request.method !== LISTEN || !response.result) pending.resolve(response);
    else pending.resolve(withResult(response, withMeta(response.result, SUBSCRIPTION_ID, request.id)));
  }

  /** Delivers a notification that names one of our requests, and says whether it did name one. */
  route(notification: Notification): boolean {
    const { method, params } = notification;
    if (method === PROGRESS) {
      const number = numberOf(params.get(PROGRESS_TOKEN));
      const pending = this.pending.get(number);
      const owner = pending ?? this.tasks.get(number);
      const peer = pending ? pending.call.peer : owner?.call.session?.peer;
      if (owner?.token) peer?.notify(withParams(notification, params.with(PROGRESS_TOKEN, owner.token)));
      return true;
    }
    const subscription = metaOf(params).get(SUBSCRIPTION_ID);
    if (subscription === undefined || method === CANCELLED) return false;
    const listener = this.pending.get(numberOf(subscription));
    listener?.call.peer.notify(withParams(notification, withMeta(params, SUBSCRIPTION_ID, listener.request.id)));
    return true;
  }

  /** Whether `id` is an open `subscriptions/listen`. */
  isListening(id: Json | undefined): boolean {
    return this.pending.get(id?.number ?? -1)?.request.method === LISTEN;
  }

  fail(id: Json | undefined, failure: unknown): void {
    this.take(id)?.reject(failure);
  }

  failAll(failure: Failure): void {
    for (const number of this.pending.keys()) this.fail(Json.of(number), failure);
  }

  private take(id: Json | undefined): Pending<C> | undefined {
    const number = numberOf(id);
    const pending = this.pending.get(number);
    if (!pending) return undefined;
    this.pending.delete(number);
    pending.call.cancel.off(pending.onCancel);
    return pending;
  }
}
