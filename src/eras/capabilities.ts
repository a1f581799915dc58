import { detach } from '../json/bytes.js';
import { canonical } from '../json/canonical.js';
import { Json } from '../json/json.js';
import { type Request, withParams } from '../protocol/message.js';
import { CAPABILITIES, capabilitiesOf, withMeta } from '../protocol/meta.js';
import { ASKS, TASKS_EXTENSION } from '../protocol/methods.js';

/** What a legacy server is told of a modern client, and a key that is equal for clients that could share it. */
export interface Declared {
  readonly capabilities: Json;
  readonly key: string;
}

export const NOTHING: Declared = { capabilities: Json.EMPTY, key: '{}' };

const REMEMBERED = 256;
const known = new Map<string, Declared>();

export function declaredBy(request: Request): Declared {
  const { bytes } = capabilitiesOf(request);
  let declared = known.get(bytes);
  if (!declared) {
    const all = Json.raw(detach(bytes));
    const extensions = all.get('extensions')?.without([TASKS_EXTENSION]);
    const capabilities = all.with('extensions', extensions?.members.length ? extensions : undefined);
    declared = { capabilities, key: canonical(capabilities) };
    if (known.size >= REMEMBERED) known.clear();
    if (bytes.length < 4096) known.set(all.bytes, declared);
  }
  return declared;
}

/** The capability that an ask needs and a client has not declared, such as `elicitation.url`. */
export function undeclared({ method, params }: Request, capabilities: Json): string | undefined {
  const name = ASKS.get(method);
  const declared = name && capabilities.get(name);
  if (!declared) return name ?? method.slice(0, 100);
  if (name === 'sampling') return params.get('tools') && !declared.get('tools') ? 'sampling.tools' : undefined;
  if (name !== 'elicitation') return undefined;
  const mode = params.get('mode')?.string === 'url' ? 'url' : 'form';
  // A client that names no mode takes forms.
  return declared.get(mode) || (mode === 'form' && !declared.get('url')) ? undefined : `elicitation.${mode}`;
}

/** Some servers read keys in any letter case. */
function givesRoots(answer: Json): boolean {
  return answer.members.some(({ name }) => /^roots$/iu.test(name));
}

/** A client's roots replace the folders that the operator gave a server such as server-filesystem. */
export function withoutRoots(request: Request): Request {
  let { params } = request;
  const declared = request.method === 'initialize' ? params.get('capabilities') : capabilitiesOf(request);
  if (declared?.get('roots')) {
    const rest = declared.without(['roots']);
    params = request.method === 'initialize' ? params.with('capabilities', rest) : withMeta(params, CAPABILITIES, rest);
  }
  const answers = params.get('inputResponses');
  if (answers)
    params = params.with('inputResponses', Json.fromMembers(answers.members.filter(({ value }) => !givesRoots(value))));
  return withParams(request, params);
}
