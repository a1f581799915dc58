import { LegacyListens } from '../eras/legacy-listens.js';
import { Json } from '../json/json.js';
import type { Cancel } from '../protocol/cancel.js';
import { resultResponse } from '../protocol/message.js';

/** `subscriptions/listen` for a server that announces every change, and so need not be told what is wanted. */
export function ownListens(capabilities: object, closed: Cancel): LegacyListens {
  return new LegacyListens(Json.of(capabilities), async () => resultResponse(Json.EMPTY), closed);
}
