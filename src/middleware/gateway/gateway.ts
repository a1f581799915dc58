import { Json } from '../../json/json.js';
import { Failure } from '../../protocol/errors.js';
import { type Notification, newNotification, type Request, type Response } from '../../protocol/message.js';
import { LISTEN, LISTS } from '../../protocol/methods.js';
import type { Call, Context, Service, Status } from '../../protocol/service.js';
import { Group } from './group.js';
import type { Legs } from './legs.js';
import type { Share } from './listens.js';
import type { Member, MemberSpec } from './member.js';
import { Merged } from './merged.js';

/** A legacy session at `/NAME/mcp`, and the capabilities that it was told of. */
interface Direct {
  readonly server: string;
  capabilities: Json;
}

/** Named servers, each at `/NAME/mcp` and all merged at `/mcp`. They can be changed while clients stay connected. */
export class Gateway implements Service {
  private readonly group: Group;
  private readonly merged: Merged;
  private readonly direct = new WeakMap<Legs, Direct>();

  constructor(context: Context, idle = Infinity) {
    this.group = new Group(context, ({ name }) => this.changed([name]));
    this.group.idle = idle;
    this.merged = new Merged(this.group, (call) => this.arrived(call));
  }

  /**
   * Makes these the servers; one whose spec is undefined is kept as it is. A server that is replaced or removed
   * finishes its calls. Gives the names that changed.
   */
  update(specs: ReadonlyMap<string, MemberSpec | undefined>, patience: number): string[] {
    this.group.patience = patience;
    const names = this.group.update(specs);
    if (names.length > 0) this.changed(names);
    return names;
  }

  /** Tells clients that the lists of these servers have changed. By default, of all. */
  changed(names: readonly string[] = [...this.group.members.keys()]): void {
    this.merged.forget();
    this.group.listens.sync();
    this.group.listens.announce((_principal, only) => only === undefined || names.includes(only));
    for (const legs of this.group.sessions.values()) {
      const only = this.direct.get(legs)?.server;
      if (only !== undefined && !names.includes(only)) continue;
      this.announce(legs);
      for (const name of only === undefined ? names : [only]) {
        const member = this.group.members.get(name);
        // If this fails, the server is down, and its return brings us here again.
        if (member && legs.subscribes(name)) legs.greet(member, legs.session.principal).catch(() => {});
      }
    }
  }

  request(request: Request, call: Call): Promise<Response> {
    const refusal = this.group.refuseOrder(request, call);
    if (refusal) return refusal;
    if (call.server === undefined) return this.merged.request(request, call);
    const member = this.group.members.get(call.server);
    if (!member) return Promise.reject(new Failure('not-found', 'There is no server of that name'));
    if (call.session) return this.inSession(member, request, call);
    return request.method === LISTEN ? this.listen(member.name, request, call) : this.group.send(member, request, call);
  }

  notify(notification: Notification, call: Call): void {
    if (call.session || call.server === undefined) this.group.notify(notification, call);
    else this.group.members.get(call.server)?.notify(notification, call);
  }

  start(): Promise<void> {
    return this.group.start();
  }

  status(): Status {
    return this.group.status();
  }

  hasServer(name: string): boolean {
    return this.group.members.has(name);
  }

  close(): Promise<void> {
    this.merged.close();
    return this.group.close();
  }

  private inSession(member: Member, request: Request, call: Call): Promise<Response> {
    const { session, principal, headers, cancel } = call;
    if (session && request.method === 'initialize') {
      const legs = this.group.open(session, request, () => session.peer);
      const direct: Direct = { server: member.name, capabilities: Json.EMPTY };
      this.direct.set(legs, direct);
      return cancel.race(legs.greet(member, principal, headers)).then((response) => {
        direct.capabilities = response.result?.get('capabilities') ?? Json.EMPTY;
        return response;
      });
    }
    const answer = this.group.send(member, request, call);
    if (request.method !== 'logging/setLevel') return answer;
    return answer.then((response) => {
      const legs = this.group.legsOf(call);
      if (legs && response.result) legs.level = request;
      return response;
    });
  }

  private listen(only: string, request: Request, call: Call): Promise<Response> {
    const split = async (filter: Json): Promise<Map<Member, Share>> => {
      const member = this.group.members.get(only);
      return new Map(member ? [[member, { filter }]] : []);
    };
    return this.group.listens.listen(request, call, { only, merged: false, split }, this.group.patience);
  }

  /** A part that was missing from one caller's answer has come. */
  private arrived(call: Call): void {
    const legs = this.group.legsOf(call);
    if (legs) this.announce(legs);
    else if (!call.session)
      this.group.listens.announce(({ id }, only) => only === undefined && id === call.principal.id);
  }

  private announce(legs: Legs): void {
    const capabilities = this.direct.get(legs)?.capabilities;
    if (!legs.initialized) return;
    for (const { name, changed } of LISTS) {
      if (!capabilities || capabilities.get(name)) legs.session.peer.notify(newNotification(changed));
    }
  }
}
