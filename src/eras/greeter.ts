import type { Json } from '../json/json.js';
import { Cancel, settles } from '../protocol/cancel.js';
import { Code, Failure } from '../protocol/errors.js';
import type { Link } from '../protocol/link.js';
import { errorCode, errorResponse, type Request, type Response } from '../protocol/message.js';
import { ownCall, type Service, type Session } from '../protocol/service.js';
import { LEGACY, MODERN } from '../protocol/versions.js';
import { discover, offeredVersions, SILENCE } from './detect.js';
import { LegacyOverModern } from './legacy-over-modern.js';
import type { Shared } from './modern-upstream.js';
import type { Greeted, Tenant } from './pool.js';

export interface GreeterOptions {
  /** True to give no session a link of its own. */
  readonly translates: boolean;
  /** Whether a server that speaks both eras is better reached in the modern one, given its `server/discover`. */
  readonly prefersModern: ((discovered: Json) => boolean) | undefined;
}

const NO_HANDSHAKE = errorResponse(Code.methodNotFound, 'The server takes no "initialize"');

/** Whether a refusal of `initialize` holds for every client, not just for what this one sent. */
function refusesAll(response: Response): boolean {
  const offered = offeredVersions(response);
  return offered ? !offered.some((version) => LEGACY.includes(version)) : errorCode(response) === Code.methodNotFound;
}

/** Opens a legacy session's link: in its own era if the server speaks that, since translation loses a little. */
export class Greeter {
  private modernOnly = false;
  /** The first session on a modern child, which shows whether it speaks the legacy era too. */
  private trial: Promise<unknown> | undefined = undefined;

  constructor(
    private readonly shared: Shared,
    private readonly modern: Pick<Service, 'request' | 'notify'>,
    private readonly options: GreeterOptions,
  ) {}

  /** A session that is translated shares its principal's link, and so takes no place in the pool. */
  async greet(session: Session, initialize: Request, tenant: Tenant): Promise<Greeted> {
    const { kind, opener } = this.shared;
    // Sessions that come together must not each start a child, only to be refused.
    if (this.trial) await this.trial;
    const greeted = this.open(session, initialize, tenant);
    if (kind === 'process' && opener.era === 'modern') this.trial ??= greeted.catch(() => {}).then(() => {});
    return greeted;
  }

  private async open(session: Session, initialize: Request, tenant: Tenant): Promise<Greeted> {
    const { kind, pool, opener } = this.shared;
    const { principal } = session;
    const { translates, prefersModern } = this.options;
    const send = (link: Link, cancel: Cancel): Promise<Response> => {
      link.peer = session.peer;
      return link.request(initialize, ownCall(principal, cancel, session.peer));
    };
    const translated = async (): Promise<Greeted> => {
      pool.leave(tenant);
      const link = new LegacyOverModern(this.modern, principal);
      return [link, await send(link, new Cancel())];
    };
    if (translates || (this.modernOnly && opener.era === 'modern')) return translated();
    if (prefersModern && kind === 'remote') {
      // A legacy server may fail on the probe itself, and still take the handshake.
      const era = await opener.detect(principal).catch((error) => {
        if (error.kind !== 'unavailable') throw error;
      });
      if (era === 'modern' && prefersModern(opener.discovered as Json)) return translated();
    }
    pool.admit(tenant);
    const greeted = await pool.attempt(principal, (cancel) =>
      pool.initialize(principal, (link) => this.tolerate(link, send(link, cancel), session)),
    );
    const [link, response] = greeted;
    // Some modern servers answer `initialize`, with their own revision, which no legacy client takes.
    if (response.result && !link.stateless && response.result.get('protocolVersion')?.string !== MODERN) {
      pool.replenish(principal);
      return greeted;
    }
    // With no session, a server cannot ask or notify in the legacy way; in the modern way it can.
    const known = kind !== 'remote' && opener.era === 'modern';
    if (!known && (await opener.detect(principal).catch(() => undefined)) !== 'modern') return greeted;
    if (response.result) pool.discard(link);
    else this.modernOnly = kind !== 'remote' && refusesAll(response);
    return translated();
  }

  /** A modern child should refuse `initialize`. One that exits instead, or that ignores it, is taken to have done so. */
  private async tolerate(link: Link, answer: Promise<Response>, { principal }: Session): Promise<Response> {
    const { kind, opener } = this.shared;
    if (kind !== 'process') return answer;
    try {
      if (opener.era !== 'modern' || (await settles(answer, SILENCE))) return await answer;
      // It may only be slow to start, and then answers both, in order.
      const call = ownCall(principal, link.closed);
      await Promise.race([answer, discover(link, call)]);
      return (await settles(answer, SILENCE)) ? await answer : NO_HANDSHAKE;
    } catch (error) {
      const exited = link.closed.reason && error instanceof Failure && error.mayHaveRun;
      if (exited && (opener.era ?? (await opener.detect(principal))) === 'modern') return NO_HANDSHAKE;
      throw error;
    }
  }
}
