import { Json } from '../json/json.js';
import { Failure } from '../protocol/errors.js';
import type { Response } from '../protocol/message.js';

/** A server whose cursors never end is cut off here. */
const MAX_PAGES = 1000;

/** Every item of a paged list. `ask` is given each page's params. A server that answers with an error has no more. */
export async function allPages(key: string, ask: (params: Json) => Promise<Response>): Promise<Json[]> {
  const items: Json[] = [];
  const seen = new Set<string>();
  let cursor: string | undefined;
  while (seen.size < MAX_PAGES) {
    const { result } = await ask(Json.object({ cursor }));
    for (const item of result?.get(key)?.items ?? []) items.push(item);
    cursor = result?.get('nextCursor')?.string;
    if (cursor === undefined || seen.has(cursor)) return items;
    seen.add(cursor);
  }
  throw new Failure('unavailable', `The server's list of ${key} has more than ${MAX_PAGES} pages`);
}
