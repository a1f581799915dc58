import { LRUCache } from 'lru-cache';
import { type Cancel, settles, within } from '../../protocol/cancel.js';
import { Failure } from '../../protocol/errors.js';
import type { Request, Response } from '../../protocol/message.js';
import { capabilitiesOf } from '../../protocol/meta.js';
import { type Call, NO_PEER } from '../../protocol/service.js';
import type { Group } from './group.js';
import type { Member } from './member.js';

/** How long a server that is known to be down or slow may keep the others waiting. */
const BRIEFLY = 250;
/** How long an answer is waited for at all, and how long a late one is then kept. */
const LATE_TIME = 60_000;
const MAX_PENDING = 1000;
/** Beside `unavailable`, the failures of a list that say something of the server and not of the caller. */
const AILMENTS = ['timeout', 'unauthenticated', 'internal'];

export type Ask = (member: Member, request: Request, call: Call) => Promise<Response>;

/** Equal for callers who see the same lists. */
export function audienceOf({ session, principal }: Call): string {
  return session ? session.id : JSON.stringify([principal.id, principal.env]);
}

/**
 * Asks servers for their part of a merged answer, without letting one hold up the rest. A part that comes late is
 * announced and kept, so that a server that is always slow still shows in the caller's next list.
 */
export class FanOut {
  private readonly pending = new Map<string, Promise<Response | undefined>>();
  private readonly late = new LRUCache<string, Response>({
    ttl: LATE_TIME,
    max: MAX_PENDING,
    maxSize: 2 ** 26,
    sizeCalculation: ({ result }) => (result?.bytes.length ?? 0) + 1,
  });
  private generation = 0;

  constructor(
    private readonly group: Group,
    private readonly onLate: (call: Call) => void,
  ) {}

  /** What was kept may no longer be right, or allowed. */
  forget(): void {
    this.generation++;
    this.late.clear();
  }

  /** One server's answer, or undefined if it is down, slow, or not for this caller. */
  async part(member: Member, request: Request, call: Call, ask: Ask): Promise<Response | undefined> {
    const send = (cancel: Cancel): Promise<Response> => ask(member, request, { ...call, cancel, peer: NO_PEER });
    const start = (): Promise<Response | undefined> =>
      within(LATE_TIME, 'The server did not answer', (cancel) => member.closed.race(send(cancel))).catch((error) => {
        if (AILMENTS.includes(Failure.from(error).kind)) member.lost(error, call.principal);
        return undefined;
      });
    // To give up on a later page would cut a list short with no sign of it.
    if (request.params.get('cursor')) return call.cancel.race(start());
    const keyOf = (): string =>
      JSON.stringify([
        this.generation,
        member.name,
        request.method,
        call.session?.id,
        call.principal,
        capabilitiesOf(request).bytes,
      ]);
    const waited = member.overdue > 0 ? this.pending.get(keyOf()) : undefined;
    if (!waited && member.overdue >= MAX_PENDING) return undefined;
    const answer = waited ?? start();
    const { patience } = this.group;
    if (await call.cancel.race(settles(answer, member.ailing ? Math.min(BRIEFLY, patience) : patience))) return answer;
    const key = keyOf();
    if (!waited) this.await(member, key, answer, call);
    return this.late.get(key);
  }

  private await(member: Member, key: string, answer: Promise<Response | undefined>, call: Call): void {
    member.overdue++;
    this.pending.set(key, answer);
    answer.then((response) => {
      member.overdue--;
      this.pending.delete(key);
      if (!response?.result) return;
      const known = this.late.get(key)?.result?.bytes === response.result.bytes;
      this.late.set(key, response);
      if (!known) this.onLate(call);
    });
  }
}
