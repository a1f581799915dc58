/** Which era a server speaks, by the specification's backward-compatibility rules. */
import { Json } from '../json/json.js';
import { settles } from '../protocol/cancel.js';
import { Code, Failure } from '../protocol/errors.js';
import { FERRY } from '../protocol/identity.js';
import type { Link } from '../protocol/link.js';
import { errorCode, errorMessage, newRequest, type Request, type Response } from '../protocol/message.js';
import { modernMeta } from '../protocol/meta.js';
import type { Call } from '../protocol/service.js';
import { LATEST_LEGACY, LEGACY, MODERN } from '../protocol/versions.js';

/** Some legacy servers on stdio ignore what they do not know. A slow start looks the same, so this only moves us on. */
export const SILENCE = 3000;

export interface Verdict {
  /** The result of `server/discover`, if the server is modern. */
  readonly discovered: Json | undefined;
  /** The result of `initialize`, if the link has been through that, and so serves only a client like this one. */
  readonly spent: Json | undefined;
}

/** What a legacy server is told of a modern client. */
export interface Introduction {
  readonly declared: Json;
  readonly clientInfo: Json | undefined;
}

export const NO_ONE: Introduction = { declared: Json.EMPTY, clientInfo: undefined };

export function initializeRequest(capabilities: Json, clientInfo: unknown = FERRY): Request {
  return newRequest('initialize', Json.object({ protocolVersion: LATEST_LEGACY, capabilities, clientInfo }));
}

export function refusedHandshake(response: Response): Failure {
  const reason = errorMessage(response).slice(0, 200);
  return new Failure('unavailable', `The server took neither server/discover nor initialize: ${reason}`);
}

/** The revisions that an UnsupportedProtocolVersion error offers. */
export function offeredVersions(response: Response): string[] | undefined {
  if (errorCode(response) !== Code.unsupportedVersion) return undefined;
  return (response.error?.get('data')?.get('supported')?.items ?? []).map((version) => version.string ?? '');
}

/** The result of `server/discover`, if the server is modern. */
export async function discover(link: Link, call: Call): Promise<Json | undefined> {
  const request = newRequest('server/discover', Json.object({ _meta: modernMeta(Json.EMPTY, FERRY) }));
  let response = await link.request(request, call);
  if (offeredVersions(response)?.includes(MODERN)) response = await link.request(request, call);
  const offered = offeredVersions(response);
  if (offered?.length && !offered.some((version) => version === MODERN || LEGACY.includes(version))) {
    throw new Failure('unavailable', `The server speaks only ${offered.join(', ').slice(0, 100)}, which we do not`);
  }
  const code = errorCode(response);
  if (code === Code.missingCapability || code === Code.headerMismatch) return Json.EMPTY;
  const { result } = response;
  return result?.get('supportedVersions')?.items.some((version) => version.string === MODERN) ? result : undefined;
}

/** `mayIgnore` is for a child that is not yet known to answer. Rejects with a Failure, which says nothing of the era. */
export async function probe(link: Link, call: Call, mayIgnore: boolean, client = NO_ONE): Promise<Verdict> {
  const discovering = discover(link, call);
  if (!mayIgnore || (await settles(discovering, SILENCE))) return { discovered: await discovering, spent: undefined };
  const handshake = await link.request(initializeRequest(client.declared, client.clientInfo), call);
  // A child that was only slow to start has answered both by now, in order.
  const answered = await settles(discovering, handshake.result ? 0 : SILENCE);
  const discovered = answered ? await discovering : undefined;
  if (!discovered && !handshake.result) throw refusedHandshake(handshake);
  return { discovered, spent: handshake.result };
}
