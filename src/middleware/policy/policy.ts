import { type Gate, header } from '../../protocol/exchange.js';
import type { Notification, Request, Response } from '../../protocol/message.js';
import { LISTEN } from '../../protocol/methods.js';
import {
  type Call,
  type Context,
  type Middleware,
  type Peer,
  type Service,
  type Session,
  wrap,
} from '../../protocol/service.js';
import { decodeValue } from '../../wire/mirrored.js';
import { refusingGate } from '../refusals.js';
import { isDisguised, isNotice, locate, type Target, targetOf } from '../target.js';
import { MirroredArguments } from './arguments.js';
import { type Fact, LATER, type PolicyOptions, Rulebook, type Subject, UNKNOWN } from './rulebook.js';
import { forbidden, View } from './view.js';

/** The rules in force. They may change between two messages of one session or stream. */
export type Rules = () => Rulebook | undefined;

/** In front of a gateway, a resource or a list is of no one server. `untold` then stands for the server. */
function subjectOf(next: Service, book: Rulebook, target: Target, untold: Fact): Subject {
  const merged = target.server === undefined && book.namesServers && next.status().servers !== undefined;
  return merged ? { ...target, server: target.kind === undefined ? LATER : untold } : target;
}

/** Refuses what the headers alone show to be denied. */
export function policyGate(next: Service, context: Context, rules: Rules): Gate {
  const active = (): boolean => rules() !== undefined;
  return refusingGate(next, context, active, (target, { principal, headers }) => {
    const book = rules() as Rulebook;
    const inBody = target.kind === undefined ? target.method === 'completion/complete' : target.name === undefined;
    if (inBody) return undefined;
    const claimed = (name: string): Fact => {
      const value = header(headers, name);
      return (value && decodeValue(value)) ?? LATER;
    };
    return book.permits(subjectOf(next, book, target, LATER), principal, claimed) ? undefined : forbidden(target);
  });
}

/**
 * For the front of a gateway whose servers each have an Enforcer. A subscription is shared out among them, and a task
 * may be the outlet's own, so none of them can refuse these.
 */
export function enforceAtFront(next: Service, rules: Rules): Service {
  async function checked(book: Rulebook, request: Request, call: Call): Promise<Response> {
    const subject = (method: string, uri: string | undefined): Subject =>
      subjectOf(next, book, locate(next, method, uri, call.server), LATER);
    const whole = subject(request.method, undefined);
    if (!book.permits(whole, call.principal)) throw forbidden(whole);
    if (request.method === LISTEN && new View(book, call.principal, subject).narrowed(request) !== request) {
      throw forbidden({ kind: 'resource' });
    }
    return next.request(request, call);
  }
  return wrap(next, {
    request(request, call) {
      const book = request.method === LISTEN || request.method.startsWith('tasks/') ? rules() : undefined;
      return book ? checked(book, request, call) : next.request(request, call);
    },
  });
}

/** Holds validated messages to the rules, in both directions. */
class Enforcer {
  private readonly mirrored: MirroredArguments;
  private readonly sessions = new WeakMap<
    Session,
    { readonly session: Session; latest: Pick<Call, 'principal' | 'server'> }
  >();

  /** `server` is given if `next` is one server of a gateway. */
  constructor(
    private readonly next: Service,
    private readonly rules: Rules,
    private readonly server: string | undefined,
  ) {
    this.mirrored = new MirroredArguments(next);
  }

  request(request: Request, given: Call): Promise<Response> {
    const call = given.session || request.method === LISTEN ? this.screened(given) : given;
    const book = this.rules();
    if (!book) return this.next.request(request, call);
    try {
      return this.decide(book, request, call);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  notify(notification: Notification, call: Call): void {
    if (this.rules() && !isNotice(notification.method)) return;
    this.next.notify(notification, call.session ? this.screened(call) : call);
  }

  /** Throws a Failure. Only a rule on arguments waits, so no message overtakes a handshake. */
  private decide(book: Rulebook, request: Request, call: Call): Promise<Response> {
    const { next } = this;
    const { principal } = call;
    const { method } = request;
    const subject = subjectOf(next, book, targetOf(next, request, this.server ?? call.server), UNKNOWN);
    if (subject.kind === 'tool') {
      if (!book.permits(subject, principal)) throw forbidden(subject);
      if (!book.needsParams(subject, principal)) return next.request(request, call);
      return this.mirrored.of(request, call).then((params) => {
        if (!book.permits(subject, principal, params)) throw forbidden(subject);
        return next.request(request, call);
      });
    }
    const view = this.view(book, call);
    let allowed: boolean;
    if (method === 'completion/complete') allowed = view.mayComplete(request);
    else if (method === 'resources/subscribe') allowed = view.maySubscribe(subject.name);
    else allowed = book.permits(subject, principal) && !isDisguised(method);
    if (!allowed) throw forbidden(subject);
    if (method !== LISTEN) return next.request(request, call).then((response) => view.filtered(request, response));
    const narrowed = view.narrowed(request);
    if (narrowed !== request && this.server === undefined) throw forbidden({ kind: 'resource' });
    return next.request(narrowed, call);
  }

  private view(book: Rulebook, { principal, server }: Pick<Call, 'principal' | 'server'>): View {
    const { next } = this;
    return new View(book, principal, (method, name) =>
      subjectOf(next, book, locate(next, method, name, this.server ?? server), UNKNOWN),
    );
  }

  /** The call, with each way back to its client screened. */
  private screened(call: Call): Call {
    const { session, principal, server } = call;
    const caller = { principal, server };
    const peer = this.screen(call.peer, () => caller);
    if (!session) return { ...call, peer };
    const known = this.sessions.get(session) ?? {
      latest: caller,
      session: { ...session, peer: this.screen(session.peer, (): typeof caller => known.latest) },
    };
    // A session outlives its first token, and the next may have other scopes.
    known.latest = caller;
    this.sessions.set(session, known);
    return { ...call, peer, session: known.session };
  }

  private screen(peer: Peer, caller: () => Pick<Call, 'principal' | 'server'>): Peer {
    return {
      notify: (notification) => {
        const book = this.rules();
        if (notification.method === 'notifications/tools/list_changed') this.mirrored.invalidate();
        if (!book || this.view(book, caller()).mayHear(notification)) peer.notify(notification);
      },
      request: peer.request?.bind(peer),
      unattributed: peer.unattributed && this.screen(peer.unattributed, caller),
    };
  }
}

/** `next` under the rules. `server` is its name, if it is one server of a gateway. */
export function enforce(next: Service, rules: Rules, server?: string): Service {
  const enforcer = new Enforcer(next, rules, server);
  return wrap(next, { request: enforcer.request.bind(enforcer), notify: enforcer.notify.bind(enforcer) });
}

/** Hides what is denied from lists, and refuses it with 403. Throws UsageError. */
export function policy(options: PolicyOptions): Middleware {
  const book = new Rulebook(options);
  const rules: Rules = () => book;
  return (next, context) => {
    context.gates.push(policyGate(next, context, rules));
    return enforce(next, rules);
  };
}
