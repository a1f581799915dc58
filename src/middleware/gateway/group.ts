import { settles } from '../../protocol/cancel.js';
import { Code } from '../../protocol/errors.js';
import { errorResponse, type Notification, type Request, type Response } from '../../protocol/message.js';
import type { Call, Context, Peer, Session, Status } from '../../protocol/service.js';
import { Legs } from './legs.js';
import { Listens } from './listens.js';
import { Member, type MemberSpec } from './member.js';
import { taggedResponse, taggingPeer, untag, untagged } from './task-ids.js';

const TICK = 250;

/** Milliseconds that one server may keep the others waiting, by default. */
export const PATIENCE = 5000;

export function invalid(message: string): Promise<Response> {
  return Promise.resolve(errorResponse(Code.invalidParams, message));
}

/** What merging, routing and balancing share: named servers, and the sessions and listens that span them. */
export class Group {
  /** In the order of the config. */
  members = new Map<string, Member>();
  readonly sessions = new Map<Session, Legs>();
  readonly listens = new Listens();
  patience = PATIENCE;
  /** Milliseconds that an instance may be kept with no one using it. */
  idle = Infinity;
  /** Replaced or removed, and finishing their calls. */
  private readonly retired = new Set<Member>();
  private timer: NodeJS.Timeout | undefined = undefined;

  constructor(
    readonly context: Context,
    private readonly onReturn: (member: Member) => void = () => {},
  ) {}

  /** Not made in `update`, where it would keep every earlier set of servers alive. */
  private readonly returned = (member: Member): void => {
    this.listens.sync();
    this.onReturn(member);
  };

  /** Makes these the servers, and gives the names that changed. A server whose spec is undefined is kept as it is. */
  update(specs: ReadonlyMap<string, MemberSpec | undefined>): string[] {
    const before = this.members;
    this.members = new Map(
      [...specs].map(([name, spec]) => [
        name,
        spec ? new Member(name, spec, this.context, this.returned) : (before.get(name) as Member),
      ]),
    );
    const changed = [...new Set([...before.keys(), ...specs.keys()])].filter(
      (name) => before.get(name) !== this.members.get(name),
    );
    for (const name of changed) {
      if (this.timer) this.members.get(name)?.start();
      const old = before.get(name);
      if (!old) continue;
      this.retired.add(old);
      old.retire().finally(() => this.retired.delete(old));
    }
    this.listens.sync();
    return changed;
  }

  /** The error for a legacy request that is out of order, if it is. */
  refuseOrder({ method }: Request, { session }: Call): Promise<Response> | undefined {
    if (!session || this.sessions.has(session) !== (method === 'initialize')) return undefined;
    return Promise.resolve(errorResponse(Code.invalidRequest, 'A session opens with "initialize", once'));
  }

  open(session: Session, initialize: Request, peerFor: (server: string) => Peer): Legs {
    const legs = new Legs(session, initialize, peerFor);
    this.sessions.set(session, legs);
    session.closed.on(() => this.sessions.delete(session));
    return legs;
  }

  legsOf({ session }: Call): Legs | undefined {
    return session && this.sessions.get(session);
  }

  /** Sends a request to one server as it is. */
  send(member: Member, request: Request, call: Call): Promise<Response> {
    const legs = this.legsOf(call);
    if (legs) return legs.request(member, request, call);
    if (this.retired.size === 0) return member.request(request, call);
    const asker = [...this.retired].find((old) => old.name === member.name && old.awaits(request));
    return (asker ?? member).request(request, call);
  }

  /** As `send`, for a client that must be able to tell this server's tasks from the others'. `last` edits the answer. */
  sendTagging(
    member: Member,
    request: Request,
    call: Call,
    last = (response: Response) => response,
  ): Promise<Response> {
    const { name } = member;
    const tasked = call.session && (request.params.get('task') || request.method.startsWith('tasks/'));
    return this.send(member, request, tasked ? { ...call, peer: taggingPeer(call.peer, name) } : call).then(
      (response) => last(taggedResponse(request, response, name)),
    );
  }

  /** Sends a `tasks/*` request to the server that made the task. */
  sendToTask(request: Request, call: Call): Promise<Response> {
    const member = this.members.get(untag(request.params.get('taskId')?.string)?.server ?? '');
    return member ? this.sendTagging(member, untagged(request, member.name), call) : invalid('Unknown task');
  }

  /** Remembers a legacy session's log level, and gives it to the servers that it uses. */
  setLevel(legs: Legs, request: Request, call: Call): Promise<unknown> {
    legs.level = request;
    // A server that keeps no log refuses.
    return settles(
      Promise.allSettled(legs.members.map((member) => legs.request(member, request, call))),
      this.patience,
    );
  }

  notify(notification: Notification, call: Call): void {
    if (call.session) this.legsOf(call)?.notify(notification);
    else for (const member of this.members.values()) member.notify(notification, call);
  }

  /** Resolves when each server has started or failed, or has had its time. */
  async start(): Promise<void> {
    this.timer = setInterval(() => {
      for (const member of this.members.values()) member.tick(performance.now());
    }, TICK).unref();
    await settles(Promise.all([...this.members.values()].map((member) => member.start())), this.patience);
  }

  /** Ready while any server is. */
  status(labelOf: (name: string) => string = (name) => name): Status {
    const servers = [...this.members].map(([name, member]) => [labelOf(name), member.status()] as const);
    const ready = servers.some(([, status]) => status.ready);
    return { ready, reason: ready ? undefined : 'No server is ready', servers: Object.fromEntries(servers) };
  }

  async close(): Promise<void> {
    clearInterval(this.timer);
    this.listens.close();
    await Promise.all([...this.members.values(), ...this.retired].map((member) => member.close()));
  }
}
