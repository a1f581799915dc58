import { hash } from 'node:crypto';
import { Json } from '../../json/json.js';
import { Cancel, settles } from '../../protocol/cancel.js';
import { Code, Failure } from '../../protocol/errors.js';
import {
  errorResponse,
  type Notification,
  newNotification,
  type Request,
  type Response,
  withParams,
  withResult,
} from '../../protocol/message.js';
import { CLIENT_INFO, PROGRESS_TOKEN, SUBSCRIPTION_ID, withMeta, withoutMeta } from '../../protocol/meta.js';
import { ACKNOWLEDGED, LISTS } from '../../protocol/methods.js';
import { type Call, ownCall, type Principal } from '../../protocol/service.js';
import { Backoff } from '../../wire/backoff.js';
import { Listener } from '../../wire/listener.js';
import type { Member } from './member.js';

/** One server's part of a listen. */
export interface Share {
  readonly filter: Json;
  /** Gives its notifications, and its acknowledgment, the names that the client knows. */
  readonly outward?: ((notification: Notification) => Notification) | undefined;
}

export interface ListenPlan {
  /** Called again whenever the servers change. */
  split(filter: Json, request: Request, call: Call): Promise<Map<Member, Share>>;
  /** True if the stream outlives its servers, and announces every list. */
  readonly merged: boolean;
  /** The one server that it is for, if any. */
  readonly only?: string | undefined;
}

interface Stream {
  readonly share: Share;
  readonly cancel: Cancel;
  /** Resolves when it is acknowledged, or has ended. */
  readonly settled: Promise<void>;
  honored?: Json;
}

/** What differs between requests that ask for the same. */
const PER_REQUEST = [PROGRESS_TOKEN, 'traceparent', 'tracestate', 'baggage'];
const PASSING = ['unavailable', 'overloaded', 'timeout', 'rate-limited'];

function union(filters: readonly Json[]): Json {
  return filters
    .flatMap((filter) => filter.members)
    .reduce((all, { name, value }) => {
      if (value.type !== 'array') return value.value === false ? all : all.with(name, value);
      return all.with(name, [...new Set([...(all.get(name)?.items ?? []), ...value.items].map((item) => item.value))]);
    }, Json.EMPTY);
}

/** The identical listens of one caller. They share one stream from each server, which is replaced when it is lost. */
class Hub {
  readonly closed = new Cancel();
  /** Each with what ends its listen. */
  private readonly listeners = new Map<Listener, (outcome: Response | Failure) => void>();
  private readonly streams = new Map<Member, Stream>();
  private readonly backoff = new Backoff(30_000);
  private readonly filter: Json;
  private live = false;
  private retrying = false;
  private syncing: Promise<void> = Promise.resolve();

  constructor(
    private readonly request: Request,
    readonly principal: Principal,
    readonly plan: ListenPlan,
    private readonly patience: number,
  ) {
    this.filter = request.params.get('notifications') as Json;
    this.closed.on((reason) => {
      for (const { cancel } of this.streams.values()) cancel.fire(reason);
    });
  }

  join({ id }: Request, { peer, cancel }: Call): Promise<Response> {
    return new Promise((resolve, reject) => {
      const end = (outcome: Response | Failure): void => {
        this.listeners.delete(listener);
        if (this.listeners.size === 0) this.closed.fire('No one is listening');
        if (outcome instanceof Failure) reject(outcome);
        else resolve(outcome.result ? withResult(outcome, withMeta(outcome.result, SUBSCRIPTION_ID, id)) : outcome);
      };
      const listener = new Listener(id, peer);
      this.listeners.set(listener, end);
      if (this.live) listener.acknowledge(this.honored());
      cancel.on(end);
    });
  }

  /** Brings the streams into line with the servers. */
  sync(): void {
    this.syncing = this.syncing.then(() => this.reopen()).catch((error) => this.end(Failure.from(error)));
  }

  /** Says that each list in `honored` has changed. A client that is yet to be acknowledged has missed nothing. */
  announce(honored = this.honored()): void {
    if (!this.live) return;
    for (const list of LISTS) if (honored.get(list.flag)?.value === true) this.deliver(newNotification(list.changed));
  }

  private async reopen(): Promise<void> {
    if (this.closed.reason) return;
    const shares = await this.plan.split(this.filter, this.request, ownCall(this.principal, this.closed));
    if (this.closed.reason) return;
    if (shares.size === 0 && !this.plan.merged) throw new Failure('not-found', 'The server was removed');
    const stale = [...this.streams].filter(
      ([member, { share }]) => shares.get(member)?.filter.bytes !== share.filter.bytes,
    );
    for (const [member, { cancel }] of stale) {
      this.streams.delete(member);
      cancel.fire('The subscription was replaced');
    }
    for (const [member, share] of shares) if (!this.streams.has(member)) this.open(member, share);
    if (this.live) return;

    const awaited = [...this.streams].filter(([member]) => !member.ailing);
    await settles(Promise.all(awaited.map(([, { settled }]) => settled)), this.patience);
    if (this.plan.merged || [...this.streams.values()].some(({ honored }) => honored)) this.goLive();
    else
      Promise.any([...this.streams.values()].map(({ settled }) => settled)).then(
        () => this.sync(),
        () => {},
      );
  }

  private goLive(): void {
    this.live = true;
    const honored = this.honored();
    for (const listener of this.listeners.keys()) listener.acknowledge(honored);
  }

  private open(member: Member, share: Share): void {
    const cancel = new Cancel();
    let settle = (): void => {};
    const settled = new Promise<void>((resolve) => {
      settle = resolve;
    });
    const stream: Stream = { share, cancel, settled };
    const notify = (given: Notification): void => {
      const notification = share.outward?.(given) ?? given;
      if (notification.method !== ACKNOWLEDGED) this.deliver(notification);
      else {
        stream.honored = notification.params.get('notifications') ?? Json.EMPTY;
        settle();
        this.backoff.reset();
        // Changes before now were missed.
        this.announce(stream.honored);
      }
    };
    this.streams.set(member, stream);
    const request = withParams(this.request, this.request.params.with('notifications', share.filter));
    member
      .request(request, ownCall(this.principal, cancel, { notify }))
      .catch(Failure.from)
      .then((outcome) => {
        settle();
        if (cancel.reason) return;
        this.streams.delete(member);
        this.ended(outcome);
      });
  }

  private ended(outcome: Response | Failure): void {
    const passing = outcome instanceof Failure && PASSING.includes(outcome.kind);
    if (!this.plan.merged && this.streams.size === 0 && !(passing && this.live)) this.end(outcome);
    else if (passing && !this.retrying) {
      this.retrying = true;
      this.closed.sleep(this.backoff.next()).then(
        () => {
          this.retrying = false;
          this.sync();
        },
        () => {},
      );
    }
  }

  private end(outcome: Response | Failure): void {
    for (const end of this.listeners.values()) end(outcome);
  }

  private honored(): Json {
    const lists = this.plan.merged ? LISTS.filter(({ flag }) => this.filter.get(flag)?.value === true) : [];
    const own = Json.object(Object.fromEntries(lists.map(({ flag }) => [flag, true])));
    return union([own, ...[...this.streams.values()].flatMap(({ honored }) => honored ?? [])]);
  }

  private deliver(notification: Notification): void {
    for (const listener of this.listeners.keys()) listener.notify(notification);
  }
}

/** `subscriptions/listen` over servers that come and go. */
export class Listens {
  private readonly hubs = new Map<string, Hub>();

  listen(given: Request, call: Call, plan: ListenPlan, patience: number): Promise<Response> {
    if (given.params.get('notifications')?.type !== 'object') {
      return Promise.resolve(errorResponse(Code.invalidParams, '"notifications" must be an object'));
    }
    const params = withoutMeta(given.params, PER_REQUEST);
    const key = hash('sha256', JSON.stringify([plan.only, call.principal]) + withoutMeta(params, [CLIENT_INFO]).bytes);
    let hub = this.hubs.get(key);
    if (!hub) {
      hub = new Hub(withParams(given, params), call.principal, plan, patience);
      this.hubs.set(key, hub);
      hub.closed.on(() => this.hubs.delete(key));
      hub.sync();
    }
    return hub.join(given, call);
  }

  sync(): void {
    for (const hub of this.hubs.values()) hub.sync();
  }

  /** Says that the lists have changed, on the streams that `wanted` picks. */
  announce(wanted: (principal: Principal, only: string | undefined) => boolean): void {
    for (const hub of this.hubs.values()) if (wanted(hub.principal, hub.plan.only)) hub.announce();
  }

  close(): void {
    for (const hub of this.hubs.values()) hub.closed.fire('Closed');
  }
}
