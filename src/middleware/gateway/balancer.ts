import { Failure } from '../../protocol/errors.js';
import { type Request, type Response, withParams, withResult } from '../../protocol/message.js';
import { READ_ONLY } from '../../protocol/methods.js';
import type { Call } from '../../protocol/service.js';
import { Alternatives } from './alternatives.js';
import { invalid } from './group.js';
import type { Legs } from './legs.js';
import type { Member } from './member.js';
import { tag, untag } from './task-ids.js';

/** Spreads requests over replicas. A legacy session, a task and a call that has asked for input each stay with one. */
export class Balancer extends Alternatives {
  private readonly homes = new WeakMap<Legs, Member>();
  private turn = 0;

  /** A change may be made on any replica. */
  protected hears(): boolean {
    return true;
  }

  protected send(request: Request, call: Call): Promise<Response> {
    const { method, params } = request;
    const harmless = READ_ONLY.includes(method) || method === 'initialize';
    const legs = this.group.legsOf(call);
    // A session leaves its state behind when it moves, so it does not move for a passing overload.
    const kinds = legs && method !== 'initialize' ? ['unavailable'] : ['unavailable', 'overloaded', 'timeout'];
    const mayRepeat = (error: unknown): boolean =>
      error instanceof Failure && kinds.includes(error.kind) && (harmless || !error.mayHaveRun);
    if (legs) return this.inSession(legs, request, call, mayRepeat);
    const state = params.get('requestState');
    if (!state) return this.failOver(this.order(), call, (member) => this.sendOn(member, request, call), mayRepeat);
    const owned = untag(state.string);
    const member = owned && this.group.members.get(owned.server);
    if (!member) return invalid('This requestState is unknown');
    return this.sendOn(member, withParams(request, params.with('requestState', owned.name)), call);
  }

  /** Those that are up come first, the least busy first, and equals take turns. One that seems down is a last resort. */
  private order(): Member[] {
    const all = [...this.group.members.values()];
    this.turn = (this.turn + 1) % all.length;
    const rank = (member: Member): number => (member.ready ? member.busy : Number.MAX_SAFE_INTEGER);
    return [...all.slice(this.turn), ...all.slice(0, this.turn)].sort((a, b) => rank(a) - rank(b));
  }

  private async inSession(
    legs: Legs,
    request: Request,
    call: Call,
    mayRepeat: (error: unknown) => boolean,
  ): Promise<Response> {
    for (const tried: Member[] = []; ; ) {
      const home = this.homes.get(legs) ?? (this.order()[0] as Member);
      this.homes.set(legs, home);
      try {
        return await this.sendTo(home, request, call);
      } catch (error) {
        if (call.cancel.reason || !mayRepeat(error) || tried.push(home) >= this.group.members.size) throw error;
        // Another call of the session may have moved it already.
        if (this.homes.get(legs) !== home) continue;
        const next = this.order().find((member) => !tried.includes(member)) as Member;
        legs.move(home, next);
        this.homes.set(legs, next);
      }
    }
  }

  private async sendOn(member: Member, request: Request, call: Call): Promise<Response> {
    const response = await this.sendTo(member, request, call);
    const { result } = response;
    const state = result?.get('requestState')?.string;
    return result && state !== undefined
      ? withResult(response, result.with('requestState', tag(state, member.name)))
      : response;
  }
}
