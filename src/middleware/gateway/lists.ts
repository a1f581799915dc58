import { Json } from '../../json/json.js';
import { Code } from '../../protocol/errors.js';
import { FERRY } from '../../protocol/identity.js';
import { errorResponse, type Request, type Response, resultResponse, withParams } from '../../protocol/message.js';
import { SERVER_INFO } from '../../protocol/meta.js';
import type { Member } from './member.js';

/** Where a merged list goes on: each server that has more, with its own cursor. */
type Cursors = [server: string, cursor: string][];

/** What every modern result of our own starts with. */
export const COMPLETE = Json.object({ resultType: 'complete', _meta: { [SERVER_INFO]: FERRY } });

const CURSOR_VERSION = '1.';

function decode(cursor: string | undefined): Map<string, string> | undefined {
  if (!cursor?.startsWith(CURSOR_VERSION)) return undefined;
  try {
    const cursors = new Map(
      JSON.parse(Buffer.from(cursor.slice(CURSOR_VERSION.length), 'base64url').toString()) as Cursors,
    );
    return cursors.size > 0 && [...cursors.values()].every((own) => typeof own === 'string') ? cursors : undefined;
  } catch {
    return undefined;
  }
}

export interface Listing {
  /** The member of the result that holds the items. */
  readonly key: string;
  readonly members: readonly Member[];
  readonly modern: boolean;
  /** Undefined if the server gave no answer. */
  ask(member: Member, request: Request): Promise<Response | undefined>;
  /** An item as the client is to see it. Undefined leaves it out. */
  show(item: Json, member: Member): Json | undefined;
}

/** One page of a merged list: the next page of each server that has one. Its cursor holds theirs, so it keeps no state. */
export async function mergedPage(request: Request, { key, members, modern, ask, show }: Listing): Promise<Response> {
  const given = request.params.get('cursor');
  const paging = given !== undefined && given.type !== 'null';
  const cursors = paging ? decode(given.string) : undefined;
  if (paging && !cursors) return errorResponse(Code.invalidParams, 'Invalid cursor');
  const asked = cursors ? members.filter(({ name }) => cursors.has(name)) : members;
  const answers = await Promise.all(
    asked.map((member) => ask(member, withParams(request, request.params.with('cursor', cursors?.get(member.name))))),
  );
  const items: Json[] = [];
  const next: Cursors = [];
  let ttlMs = asked.length > 0 ? Number.MAX_SAFE_INTEGER : 0;
  let shared = !paging;
  for (const [index, member] of asked.entries()) {
    const { name } = member;
    const answer = answers[index];
    if (paging && answer?.error) return answer;
    // A server that has no such list takes nothing from the others' freshness.
    if (answer?.error?.get('code')?.number === Code.methodNotFound) continue;
    const result = answer?.result ?? Json.EMPTY;
    for (const item of result.get(key)?.items ?? []) {
      const shown = show(item, member);
      if (shown) items.push(shown);
    }
    const cursor = result.get('nextCursor')?.string;
    if (cursor !== undefined && cursor !== cursors?.get(name)) next.push([name, cursor]);
    ttlMs = Math.min(ttlMs, Math.max(0, result.get('ttlMs')?.number ?? 0));
    shared &&= result.get('cacheScope')?.string === 'public' && cursor === undefined;
  }
  const nextCursor =
    next.length > 0 ? CURSOR_VERSION + Buffer.from(JSON.stringify(next)).toString('base64url') : undefined;
  const page = (modern ? COMPLETE : Json.EMPTY).with(key, Json.array(items)).with('nextCursor', nextCursor);
  if (!modern) return resultResponse(page);
  const answered = ttlMs < Number.MAX_SAFE_INTEGER && asked.length > 0;
  return resultResponse(
    page.with('ttlMs', answered ? ttlMs : 0).with('cacheScope', answered && shared ? 'public' : 'private'),
  );
}
