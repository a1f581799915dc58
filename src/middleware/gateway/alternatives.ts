import { hash } from 'node:crypto';
import { Json } from '../../json/json.js';
import type { Notification, Request, Response } from '../../protocol/message.js';
import { LISTEN } from '../../protocol/methods.js';
import type { Call, Context, Service, Session, Status } from '../../protocol/service.js';
import { Group } from './group.js';
import type { Legs } from './legs.js';
import type { ListenPlan, Share } from './listens.js';
import { mergedPage } from './lists.js';
import type { Member, MemberSpec } from './member.js';
import { taggedNotification, taggedTask, taggingPeer, tasksOf } from './task-ids.js';

/** One of several instances of a server. `label` shows in `/readyz` and the log, and `key` stays the same across restarts. */
export interface Alternative extends MemberSpec {
  readonly label: string;
  readonly key: string;
}

/** Instances of one server, which clients see as one. A subclass picks the instance for each request. */
export abstract class Alternatives implements Service {
  protected readonly group: Group;
  protected readonly byLabel = new Map<string, Member>();
  private readonly labels = new Map<string, string>();
  private readonly plan: ListenPlan = { merged: false, split: async (filter) => this.split(filter) };

  constructor(context: Context, alternatives: readonly Alternative[]) {
    this.group = new Group(context);
    const specs = new Map<string, MemberSpec>();
    for (const alternative of alternatives) {
      // A task id carries this name, so it gives nothing of a URL away.
      const name = hash('sha256', alternative.key).slice(0, 8);
      this.labels.set(name, alternative.label);
      specs.set(name, { ...alternative, logFields: { instance: alternative.label } });
    }
    this.group.update(specs);
    for (const [name, member] of this.group.members) this.byLabel.set(this.labels.get(name) as string, member);
  }

  /** Sends what is not tied to an instance by a task. `initialize` comes here too. */
  protected abstract send(request: Request, call: Call): Promise<Response>;

  /** Whether a listen for lists and resources includes this instance. */
  protected abstract hears(member: Member): boolean;

  request(request: Request, call: Call): Promise<Response> {
    const { group } = this;
    const { method } = request;
    const refusal = group.refuseOrder(request, call);
    if (refusal) return refusal;
    const { session } = call;
    if (!session && method === LISTEN) return group.listens.listen(request, call, this.plan, group.patience);
    if (session && method === 'initialize') this.open(session, request);
    const legs = group.legsOf(call);
    if (legs && method === 'tasks/list') return this.listTasks(legs, request, call);
    if (method.startsWith('tasks/')) return group.sendToTask(request, call);
    if (!legs || method !== 'logging/setLevel') return this.send(request, call);
    return this.send(request, call).then(async (response) => {
      if (response.result) await group.setLevel(legs, request, call);
      return response;
    });
  }

  notify(notification: Notification, call: Call): void {
    this.group.notify(notification, call);
  }

  start(): Promise<void> {
    return this.group.start();
  }

  status(): Status {
    return this.group.status((name) => this.labels.get(name) as string);
  }

  hasServer(): boolean {
    return false;
  }

  close(): Promise<void> {
    return this.group.close();
  }

  protected sendTo(member: Member, request: Request, call: Call): Promise<Response> {
    const legs = request.method === 'initialize' ? this.group.legsOf(call) : undefined;
    if (!legs) return this.group.sendTagging(member, request, call);
    return call.cancel.race(legs.greet(member, call.principal, call.headers));
  }

  /** Tries each instance in turn, for as long as `mayRepeat` says that the failure allows it. */
  protected async failOver(
    order: readonly Member[],
    call: Call,
    send: (member: Member) => Promise<Response>,
    mayRepeat: (error: unknown) => boolean,
  ): Promise<Response> {
    for (const member of order.slice(0, -1)) {
      try {
        return await send(member);
      } catch (error) {
        if (call.cancel.reason || !mayRepeat(error)) throw error;
      }
    }
    return send(order.at(-1) as Member);
  }

  private open(session: Session, initialize: Request): void {
    this.group.open(session, initialize, (name) => taggingPeer(session.peer, name));
  }

  private listTasks(legs: Legs, request: Request, call: Call): Promise<Response> {
    const ask = (member: Member, own: Request): Promise<Response> => legs.request(member, own, call);
    const show = (task: Json, { name }: Member): Json => taggedTask(task, name);
    return mergedPage(request, { key: 'tasks', members: legs.members, modern: false, ask, show });
  }

  private split(filter: Json): Map<Member, Share> {
    const shares = new Map<Member, Share>();
    for (const [name, member] of this.group.members) {
      const all = tasksOf(filter, name);
      const own = this.hears(member) ? all : Json.object({ taskIds: all.get('taskIds') });
      if (!this.hears(member) && own.members.length === 0) continue;
      shares.set(member, { filter: own, outward: (notification) => taggedNotification(notification, name) });
    }
    return shares;
  }
}
