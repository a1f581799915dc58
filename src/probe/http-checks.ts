/** The rules of the HTTP bindings. No request here has an effect. */
import { offeredVersions } from '../eras/detect.js';
import { Json } from '../json/json.js';
import { Code } from '../protocol/errors.js';
import { errorCode, newRequest } from '../protocol/message.js';
import { LISTEN, LISTS } from '../protocol/methods.js';
import type { HttpHeaders } from '../protocol/service.js';
import { LATEST_LEGACY, MODERN } from '../protocol/versions.js';
import { EVENT_STREAM } from '../wire/events.js';
import { type Answer, answerText, modernSounding, type Sounder, type Sounding, withHeaders } from './sounder.js';
import { checkStream } from './streams.js';

/** A reserved name, which no server has a reason to allow. It is only ever a header's value. */
const FOREIGN = 'https://mcp-ferry-probe.invalid';
/** In the future, so that a server of both eras takes it as modern. */
const UNKNOWN_VERSION = '2999-01-01';
const VERSION_HEADER_SINCE = '2025-06-18';
const GET: Sounding = { method: 'GET', headers: { accept: EVENT_STREAM } };
const PING = newRequest('ping');

function is(answer: Answer, status: number, code: number): boolean {
  return answer.status === status && answer.error !== undefined && errorCode(answer.error) === code;
}

/** `sounding` is a request that the server takes when it has no Origin. */
async function checkOrigin(sounder: Sounder, sounding: Sounding, version: string): Promise<void> {
  const answer = await sounder.check('a foreign Origin', withHeaders(sounding, { origin: FOREIGN }));
  if (!answer) return;
  const evidence = `${sounding.message?.method ?? 'GET'} with Origin: ${FOREIGN} got ${answerText(answer)}`;
  if (answer.status < 300) sounder.exam.found('foreign-origin', evidence, version);
  else if (answer.status !== 403 && version >= LATEST_LEGACY) sounder.exam.found('origin-status', evidence, version);
}

/** `sounding` with one header that its body contradicts. */
async function checkMismatch(sounder: Sounder, sounding: Sounding, header: string, value: string): Promise<void> {
  const answer = await sounder.check(
    `a mismatched ${header}`,
    withHeaders(sounding, { [header.toLowerCase()]: value }),
  );
  if (!answer || is(answer, 400, Code.headerMismatch)) return;
  const evidence = `${sounding.message?.method} with a false ${header} (${value}) got ${answerText(answer)}`;
  // An intermediary may refuse with a status alone, and we cannot tell one from the server.
  const bare = answer.status >= 400 && answer.status < 500 && !answer.error;
  // That a name is unknown shows that the body was acted on.
  if (answer.status < 300 && (!answer.error || errorCode(answer.error) === Code.invalidParams))
    sounder.exam.found('mismatch-accepted', evidence);
  else sounder.exam.found('mismatch-code', evidence, MODERN, bare ? 'warning' : 'fault');
}

async function checkMismatches(sounder: Sounder): Promise<void> {
  const { prompts, resources } = sounder.exam.report.capabilities ?? {};
  await checkMismatch(sounder, modernSounding('server/discover'), 'Mcp-Method', 'tools/list');
  await checkMismatch(
    sounder,
    modernSounding('server/discover', Json.EMPTY, UNKNOWN_VERSION),
    'MCP-Protocol-Version',
    MODERN,
  );
  // The only other request with a name is a tool's call. These ask for what no server has.
  if (!prompts && !resources) return;
  const named = prompts
    ? modernSounding('prompts/get', Json.object({ name: 'mcp-ferry-probe' }))
    : modernSounding('resources/read', Json.object({ uri: 'mcp-ferry-probe:none' }));
  await checkMismatch(sounder, named, 'Mcp-Name', 'another');
}

export async function checkModern(sounder: Sounder): Promise<void> {
  const { exam } = sounder;
  const discover = modernSounding('server/discover');
  await checkOrigin(sounder, discover, MODERN);
  await checkMismatches(sounder);

  const method = await sounder.check('an unknown method', modernSounding('mcp-ferry/unknown'));
  if (method && !is(method, 404, Code.methodNotFound)) {
    exam.found('method-status', `The method mcp-ferry/unknown got ${answerText(method)}`);
  }

  const version = await sounder.check(
    'an unknown revision',
    modernSounding('server/discover', Json.EMPTY, UNKNOWN_VERSION),
  );
  if (version && !(version.status === 400 && version.error && offeredVersions(version.error)?.length)) {
    exam.found('version-status', `Revision ${UNKNOWN_VERSION} got ${answerText(version)}`);
  }

  const filter = Json.object({ notifications: Object.fromEntries(LISTS.map(({ flag }) => [flag, true])) });
  const open = modernSounding(LISTEN, filter);
  const listen = await checkStream(sounder, { name: LISTEN, open, greets: true, control: discover });
  // A proxy that heeds the header also removes it, so its absence counts only where none is in sight.
  if (listen?.stream && !listen.headers['x-accel-buffering'] && !/nginx|openresty/i.test(`${listen.headers.server}`)) {
    exam.found('no-buffering-header', `The response to ${LISTEN} has no X-Accel-Buffering header`);
  }
}

/** For a server with no legacy revision. */
export async function checkModernOnly(sounder: Sounder): Promise<void> {
  for (const method of ['GET', 'DELETE'] as const) {
    const answer = await sounder.check(method, { ...GET, method });
    if (!answer || answer.status === 405) continue;
    const id = method === 'GET' ? 'get-status' : 'delete-status';
    sounder.exam.found(id, `${method} got ${answerText(answer)}`, MODERN, 'warning');
  }
}

/** `session` holds the headers of a session that is open. */
export async function checkSession(sounder: Sounder, session: HttpHeaders, version: string): Promise<void> {
  const { exam } = sounder;
  const ping: Sounding = { message: PING, headers: session };
  await checkOrigin(sounder, ping, version);
  if (version >= VERSION_HEADER_SINCE) {
    const answer = await sounder.check(
      'an unknown revision',
      withHeaders(ping, { 'mcp-protocol-version': '1900-01-01' }),
    );
    if (answer && answer.status !== 400) {
      exam.found('version-status', `ping with MCP-Protocol-Version: 1900-01-01 got ${answerText(answer)}`, version);
    }
  }
  const open = withHeaders(GET, session);
  const get = await checkStream(sounder, { name: 'the GET stream', open, greets: false, control: ping });
  if (get && !get.stream && get.status !== 405 && get.status !== 429) {
    exam.found('get-status', `GET got ${answerText(get)}, and no event stream`, version);
  }
}

/** `status` is the answer to the DELETE that ended `session`. */
export async function checkEnded(
  sounder: Sounder,
  session: HttpHeaders,
  version: string,
  status: number,
): Promise<void> {
  if (status === 405 || status === 429) return;
  if (status >= 300)
    return sounder.exam.found('delete-status', `DELETE of an open session got HTTP ${status}`, version);
  const answer = await sounder.check('an ended session', { message: PING, headers: session });
  // A server that still serves the session has not ended it, which it need not.
  if (answer && answer.status >= 300 && answer.status !== 404) {
    sounder.exam.found('ended-session-status', `ping after DELETE got ${answerText(answer)}`, version);
  }
}

/** Whatever revisions it carries, this transport has only the rules of 2024-11-05. */
export function checkSse(sounder: Sounder): Promise<void> {
  return checkOrigin(sounder, GET, '2024-11-05');
}

/** Says whether GET brings the first event of a stream. */
export async function checkSseStream(sounder: Sounder): Promise<boolean> {
  const control = modernSounding('server/discover');
  return (await checkStream(sounder, { name: 'the GET stream', open: GET, greets: true, control }))?.stream ?? false;
}
