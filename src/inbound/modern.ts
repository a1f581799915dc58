/** What every binding checks of a request in revision 2026-07-28. */
import { Code } from '../protocol/errors.js';
import { errorResponse, type Request, type Response, withId } from '../protocol/message.js';
import { CAPABILITIES, LOG_LEVEL, LOG_LEVELS, metaOf, VERSION } from '../protocol/meta.js';
import { REMOVED } from '../protocol/methods.js';
import { MODERN } from '../protocol/versions.js';

function unsupportedVersion(requested: string | undefined): Response {
  const message = `Unsupported protocol version; this server supports ${MODERN}`;
  return errorResponse(Code.unsupportedVersion, message, { supported: [MODERN], requested: requested ?? '' });
}

/** The answer to `initialize` under `--modern-only`. */
export function refuseHandshake({ params, id }: Request): Response {
  return withId(unsupportedVersion(params.get('protocolVersion')?.string), id);
}

/** The error for a request that lacks the `_meta` that every modern one has. */
export function refuseMissingMeta(request: Request): Response | undefined {
  const meta = metaOf(request.params);
  if (meta.get(VERSION)?.type !== 'string') {
    const message = `Missing "${VERSION}" in params._meta. Revisions before ${MODERN} open a session with "initialize"`;
    return errorResponse(Code.invalidParams, message);
  }
  if (meta.get(VERSION)?.string !== MODERN || meta.get(CAPABILITIES)?.type === 'object') return undefined;
  return errorResponse(Code.invalidParams, `Missing "${CAPABILITIES}" in params._meta`);
}

/** The error for a request whose `_meta` or method the revision does not allow. */
export function refuseUnsupported(request: Request): Response | undefined {
  const meta = metaOf(request.params);
  const version = meta.get(VERSION)?.string;
  if (version !== MODERN) return unsupportedVersion(version);
  const level = meta.get(LOG_LEVEL);
  if (level && !LOG_LEVELS.includes(level.string ?? '')) {
    return errorResponse(Code.invalidParams, `"${LOG_LEVEL}" must be one of ${LOG_LEVELS.join(', ')}`);
  }
  if (!REMOVED.includes(request.method)) return undefined;
  return errorResponse(Code.methodNotFound, `Method not found: ${request.method} is not part of ${MODERN}`);
}
