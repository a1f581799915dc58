/** The merged endpoint's answer to `initialize` and to `server/discover`. */
import { Json } from '../../json/json.js';
import { FERRY } from '../../protocol/identity.js';
import { type Request, type Response, resultResponse } from '../../protocol/message.js';
import { mergedName } from '../../protocol/server-names.js';
import { LATEST_LEGACY, LEGACY, MODERN } from '../../protocol/versions.js';
import { COMPLETE } from './lists.js';

/** A server that returns or is added later may have any of these, and a handshake cannot be done again. */
const ALWAYS = Json.of({
  tools: { listChanged: true },
  prompts: { listChanged: true },
  resources: { listChanged: true, subscribe: true },
  completions: {},
  logging: {},
});

const OPEN_ENDED = ['experimental', 'extensions'];

function united(first: Json, second: Json): Json {
  if (first.type !== 'object' || second.type !== 'object') return first.value === false ? second : first;
  return second.members.reduce((all, { name, value }) => {
    const known = all.get(name);
    return all.with(name, known ? united(known, value) : value);
  }, first);
}

/** Only objects are capabilities, or extensions. A client would refuse the handshake for one server's `null`. */
function sound(capabilities: Json | undefined): Json {
  const members = (capabilities?.members ?? []).filter(({ value }) => value.type === 'object');
  return Json.fromMembers(
    members.map((member) => (OPEN_ENDED.includes(member.name) ? { ...member, value: sound(member.value) } : member)),
  );
}

/** `results` has each server's own answer, by its name. */
export function mergedGreeting(request: Request, results: readonly (readonly [string, Json])[]): Response {
  const capabilities = results.reduce((all, [, result]) => united(all, sound(result.get('capabilities'))), ALWAYS);
  const sections = results.flatMap(([name, result]) => {
    const text = result.get('instructions')?.string;
    return text ? `# ${name} (its tools and prompts are named ${mergedName(name, '*')})\n\n${text}` : [];
  });
  const asked = request.params.get('protocolVersion')?.string ?? '';
  const head =
    request.method === 'initialize'
      ? Json.of({ protocolVersion: LEGACY.includes(asked) ? asked : LATEST_LEGACY, serverInfo: FERRY })
      : COMPLETE.with('supportedVersions', [MODERN]).with('ttlMs', 0).with('cacheScope', 'private');
  return resultResponse(
    head.with('capabilities', capabilities).with('instructions', sections.join('\n\n') || undefined),
  );
}
