/** The `_meta` keys of revision 2026-07-28, and what else a request says of itself. */
import { Json } from '../json/json.js';
import type { Notification, Request } from './message.js';
import { MODERN } from './versions.js';

export const VERSION = 'io.modelcontextprotocol/protocolVersion';
export const CLIENT_INFO = 'io.modelcontextprotocol/clientInfo';
export const CAPABILITIES = 'io.modelcontextprotocol/clientCapabilities';
export const LOG_LEVEL = 'io.modelcontextprotocol/logLevel';
export const SERVER_INFO = 'io.modelcontextprotocol/serverInfo';
export const SUBSCRIPTION_ID = 'io.modelcontextprotocol/subscriptionId';
export const PROGRESS_TOKEN = 'progressToken';

/** The keys that replace the legacy handshake. */
export const MODERN_KEYS: readonly string[] = [VERSION, CAPABILITIES, CLIENT_INFO, LOG_LEVEL];

/** Least severe first. */
export const LOG_LEVELS: readonly string[] = 'debug info notice warning error critical alert emergency'.split(' ');

/** The `_meta` of params or of a result; empty if there is none. */
export function metaOf(body: Json): Json {
  return body.get('_meta') ?? Json.EMPTY;
}

export function withMeta(body: Json, key: string, value: unknown): Json {
  return body.with('_meta', metaOf(body).with(key, value));
}

/** Removes keys from `_meta`, and `_meta` itself if that empties it. */
export function withoutMeta(body: Json, keys: readonly string[]): Json {
  const meta = metaOf(body);
  const rest = meta.without(keys);
  return rest === meta ? body : body.with('_meta', rest.members.length > 0 ? rest : undefined);
}

export function capabilitiesOf(request: Request): Json {
  return metaOf(request.params).get(CAPABILITIES) ?? Json.EMPTY;
}

/** The `_meta` for a modern request of our own. */
export function modernMeta(capabilities: Json = Json.EMPTY, clientInfo?: unknown): Json {
  return Json.object({ [VERSION]: MODERN, [CAPABILITIES]: capabilities, [CLIENT_INFO]: clientInfo });
}

/** Whether a log message is at or above the level that a request asked for. */
export function wantsLog(request: Request, log: Notification): boolean {
  const wanted = metaOf(request.params).get(LOG_LEVEL)?.string;
  return (
    wanted !== undefined && LOG_LEVELS.indexOf(log.params.get('level')?.string ?? '') >= LOG_LEVELS.indexOf(wanted)
  );
}
