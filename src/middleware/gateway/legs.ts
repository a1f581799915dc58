import { Cancel, settles } from '../../protocol/cancel.js';
import { Failure } from '../../protocol/errors.js';
import type { Notification, Request, Response } from '../../protocol/message.js';
import { INITIALIZED } from '../../protocol/methods.js';
import { type Call, ownCall, type Peer, type Principal, type Session } from '../../protocol/service.js';
import type { Member } from './member.js';

const RESTORE_TIME = 10_000;

/** A legacy session with one server. */
interface Leg {
  readonly view: Session;
  /** The answer to `initialize`, once what the client has set up is restored. */
  readonly greeting: Promise<Response>;
  /** Whether it may be sent notifications, and then whether it may be sent calls. */
  state: 'opening' | 'greeted' | 'ready';
  /** The calls in flight. */
  readonly calls: Set<Promise<unknown>>;
}

/**
 * One client's legacy session, as a session with each server that it uses. Each is opened when it is first needed,
 * with the client's own handshake, log level and subscriptions.
 */
export class Legs {
  initialized: Notification | undefined = undefined;
  level: Request | undefined = undefined;
  /** Each `resources/subscribe`, by server and URI. */
  private readonly subscriptions = new Map<string, Map<string, Request>>();
  private readonly legs = new Map<Member, Leg>();

  /** `peerFor` gives the way back for what one server sends outside any call. */
  constructor(
    readonly session: Session,
    readonly initialize: Request,
    private readonly peerFor: (server: string) => Peer,
  ) {}

  /** The servers with which it has a session. */
  get members(): Member[] {
    return [...this.legs.keys()];
  }

  has(member: Member): boolean {
    return this.legs.has(member);
  }

  /** The server's answer to `initialize`. */
  greet(member: Member, principal: Principal, headers?: Call['headers']): Promise<Response> {
    return (this.legs.get(member) ?? this.open(member, principal, headers)).greeting;
  }

  request(member: Member, request: Request, call: Call): Promise<Response> {
    const leg = this.legs.get(member) ?? this.open(member, call.principal, call.headers);
    if (leg.state === 'ready') return this.send(member, leg, request, call);
    const opened = leg.greeting.catch((error) => Promise.reject(Failure.from(error).undelivered()));
    return call.cancel
      .race(opened)
      .then((greeting) => (greeting.error ? greeting : this.send(member, leg, request, call)));
  }

  notify(notification: Notification): void {
    if (notification.method === INITIALIZED) this.initialized = notification;
    for (const [member, { view, state }] of this.legs) {
      if (state !== 'opening') member.notify(notification, this.own(view));
    }
  }

  /** Whether the client waits for changes to a server's resources. */
  subscribes(server: string, uri?: string): boolean {
    const uris = this.subscriptions.get(server);
    return uri === undefined ? Boolean(uris?.size) : Boolean(uris?.has(uri));
  }

  /** Ends the session with one replica, and gives its subscriptions to another. */
  move(from: Member, to: Member): void {
    const leg = this.legs.get(from);
    this.legs.delete(from);
    // A replica that is shutting down refuses new calls and finishes the old.
    if (leg) Promise.allSettled(leg.calls).then(() => leg.view.closed.fire('The session has moved'));
    const uris = this.subscriptions.get(from.name);
    if (this.subscriptions.delete(from.name) && uris) this.subscriptions.set(to.name, uris);
  }

  private own(view: Session, principal: Principal = view.principal): Call {
    return { ...ownCall(principal, view.closed, view.peer), session: view };
  }

  private send(member: Member, { view, calls }: Leg, request: Request, call: Call): Promise<Response> {
    const answer = member.request(request, { ...call, session: view, server: undefined });
    const done = (): boolean => calls.delete(answer);
    calls.add(answer);
    answer.then(done, done);
    if (request.method !== 'resources/subscribe' && request.method !== 'resources/unsubscribe') return answer;
    const uri = request.params.get('uri')?.string ?? '';
    const uris = this.subscriptions.get(member.name) ?? new Map<string, Request>();
    this.subscriptions.set(member.name, uris);
    uris.delete(uri);
    // The server's own limit on a session's subscriptions bounds these.
    return answer.then((response) => {
      if (response.result && request.method === 'resources/subscribe') uris.set(uri, request);
      return response;
    });
  }

  private open(member: Member, principal: Principal, headers: Call['headers']): Leg {
    const closed = new Cancel();
    const end = closed.fire.bind(closed);
    const view: Session = { ...this.session, peer: this.peerFor(member.name), closed };
    const call = this.own(view, principal);
    const greet = async (): Promise<Response> => {
      const greeting = await closed.race(member.request(this.initialize, { ...call, headers }));
      if (!greeting.result) return greeting;
      leg.state = 'greeted';
      if (this.initialized) member.notify(this.initialized, call);
      const setUp = [...(this.level ? [this.level] : []), ...(this.subscriptions.get(member.name)?.values() ?? [])];
      if (setUp.length > 0)
        await settles(Promise.allSettled(setUp.map(async (sent) => member.request(sent, call))), RESTORE_TIME);
      leg.state = 'ready';
      return greeting;
    };
    const leg: Leg = { view, state: 'opening', calls: new Set(), greeting: greet() };
    leg.greeting.then(
      ({ result }) => result || end('The server refused the session'),
      () => end('The server could not be reached'),
    );
    this.legs.set(member, leg);
    closed.on(() => {
      if (this.legs.get(member) === leg) this.legs.delete(member);
      this.session.closed.off(end);
      member.closed.off(end);
    });
    this.session.closed.on(end);
    if (!closed.reason) member.closed.on(end);
    return leg;
  }
}
