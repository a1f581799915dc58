import { Failure } from '../../protocol/errors.js';
import { type Request, type Response, withParams, withResult } from '../../protocol/message.js';
import { READ_ONLY } from '../../protocol/methods.js';
import type { Call } from '../../protocol/service.js';
import { Alternatives, undelivered } from './alternatives.js';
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
    const legs = this.group.legsOf(call);
    const state = legs ? undefined : params.get('requestState');
    if (state) {
      const owned = untag(state.string);
      const member = owned && this.group.members.get(owned.server);
      if (!member) return invalid('This requestState is unknown');
      return this.sendOn(member, withParams(request, params.with('requestState', owned.name)), call, undefined);
    }
    const harmless = READ_ONLY.includes(method) || method === 'initialize';
    const mayRepeat = (error: unknown): boolean =>
      undelivered(error) || (harmless && error instanceof Failure && error.kind === 'unavailable');
    return this.failOver(this.order(legs), call, (member) => this.sendOn(member, request, call, legs), mayRepeat);
  }

  /** Those that are up come first, the least busy first, and equals take turns. One that seems down is a last resort. */
  private order(legs: Legs | undefined): Member[] {
    const all = [...this.group.members.values()];
    const home = legs && this.homes.get(legs);
    if (!home) this.turn = (this.turn + 1) % all.length;
    const rank = (member: Member): number =>
      member === home ? -1 : member.ready ? member.busy : Number.MAX_SAFE_INTEGER;
    return [...all.slice(this.turn), ...all.slice(0, this.turn)].sort((a, b) => rank(a) - rank(b));
  }

  private async sendOn(member: Member, request: Request, call: Call, legs: Legs | undefined): Promise<Response> {
    const home = legs && this.homes.get(legs);
    if (home && home !== member) legs.move(home, member);
    if (legs) this.homes.set(legs, member);
    const response = await this.sendTo(member, request, call);
    const { result } = response;
    const state = legs ? undefined : result?.get('requestState')?.string;
    return result && state !== undefined
      ? withResult(response, result.with('requestState', tag(state, member.name)))
      : response;
  }
}
