/** From bytes to checked messages. */
import { type Bytes, isValidUtf8 } from '../json/bytes.js';
import { Json, type Member } from '../json/json.js';
import { ambiguousKey } from '../json/keys.js';
import { JsonError } from '../json/scan.js';
import { Code, Failure, type FailureKind } from './errors.js';
import type { Message } from './message.js';
import { MODERN_KEYS, PROGRESS_TOKEN, SUBSCRIPTION_ID } from './meta.js';

/** A message that cannot be relayed, with its id if that could be read. */
export class BadMessage extends Failure {
  constructor(
    message: string,
    readonly id: Json | undefined,
    /** Whether it was meant as the answer to `id`, not as a request. */
    readonly isResponse: boolean,
    code: number = Code.invalidRequest,
    kind: FailureKind = 'invalid',
  ) {
    super(kind, message, { code });
  }
}

// The keys that we, or policy, decide on.
const ENVELOPE_KEYS = ['jsonrpc', 'id', 'method', 'params', 'result', 'error'];
const PARAMS_KEYS = [
  ...['name', 'arguments', '_meta', 'uri', 'cursor', 'ref', 'notifications', 'capabilities'],
  ...['requestState', 'inputResponses', 'requestId', 'taskId', 'task'],
];
const META_KEYS = [...MODERN_KEYS, PROGRESS_TOKEN, SUBSCRIPTION_ID];

const BOM = '\xef\xbb\xbf';
/** How much of each end of a broken message is searched for its id. */
export const SALVAGE = 1024;
const SCALAR = String.raw`-?\d+|"[ !#-[\]-~]*"`;
const FLAT = String.raw`"\w+"\s*:\s*(?:${SCALAR})`;
const LEADING_ID = new RegExp(String.raw`^\s*\{\s*(?:${FLAT}\s*,\s*)*?"id"\s*:\s*(${SCALAR})\s*[,}]`);
const TRAILING_ID = new RegExp(String.raw`[}\]"el\d]\s*,\s*"id"\s*:\s*(${SCALAR})(?:\s*,\s*${FLAT})*\s*\}\s*$`);
const LEADING_ANSWER = new RegExp(String.raw`^\s*\{\s*(?:${FLAT}\s*,\s*)*"(?:result|error)"\s*:`);

/** The failure for a message that cannot be scanned, from its two ends: the SDKs write `id` at either. */
function salvage(text: string, reason: string, code: number, kind?: FailureKind): BadMessage {
  const head = text.slice(0, SALVAGE);
  const id = (LEADING_ID.exec(head) ?? TRAILING_ID.exec(text.slice(-SALVAGE)))?.[1];
  const readable = id !== undefined && !/^-?0\d/.test(id);
  return new BadMessage(reason, readable ? Json.raw(id as Bytes) : undefined, LEADING_ANSWER.test(head), code, kind);
}

/** The failure for a message over the limit, given its first and last bytes. */
export function tooLarge(ends: string, limit: number): BadMessage {
  const reason = `The message is larger than the limit of ${limit} bytes (--max-message)`;
  return salvage(ends, reason, Code.invalidRequest, 'too-large');
}

/** Checks a document's grammar and depth. What it returns fits on one line. Throws BadMessage. */
export function parse(bytes: Bytes, levels = 2): Json {
  const text = bytes.charCodeAt(0) === 0xef && bytes.startsWith(BOM) ? (bytes.slice(BOM.length) as Bytes) : bytes;
  try {
    const json = Json.parse(text, levels);
    if (!json.bytes.includes('\n') && !json.bytes.includes('\r')) return json;
    // Only now is it known that every line end lies between tokens.
    return Json.parse(json.bytes.replace(/[\r\n]/g, ' ') as Bytes, levels);
  } catch (error) {
    if (!(error instanceof JsonError)) throw error;
    throw salvage(text, `Invalid JSON: ${error.message}`, Code.parse);
  }
}

/** As `parse`, for what a client sent: servers skip an invalid line in silence, and the call would hang. */
export function parseFromClient(bytes: Bytes): Json {
  if (!isValidUtf8(bytes)) throw salvage(bytes, 'The message is not valid UTF-8', Code.parse);
  // Down to `_meta` and `arguments`, which are read in any case or may be.
  return parse(bytes, 3);
}

function isId(id: Json | undefined): id is Json {
  return id !== undefined && (id.type === 'string' || Number.isInteger(id.number));
}

/** A line of a JSON log may have an `id` and an `error` too, among keys of its own. */
function meantAsResponse(json: Json): boolean {
  if (json.get('method')) return false;
  if (json.get('jsonrpc')) return true;
  return json.members.length > 1 && json.members.every(({ name }) => ENVELOPE_KEYS.includes(name));
}

function refuse(json: Json, reason: string, code?: number, isResponse = meantAsResponse(json)): never {
  const ids = json.members.filter((member) => member.name === 'id');
  const id = ids.length === 1 && isId(ids[0]?.value) ? ids[0].value : undefined;
  throw new BadMessage(reason, id, isResponse, code);
}

/** Reads one JSON-RPC message. Throws BadMessage. */
export function toMessage(json: Json): Message {
  let jsonrpc: Json | undefined;
  let id: Json | undefined;
  let name: Json | undefined;
  let params = Json.EMPTY;
  let result: Json | undefined;
  let error: Json | undefined;
  let extra: Member[] | undefined;
  for (const member of json.members) {
    if (member.name === 'id') id = member.value;
    else if (member.name === 'jsonrpc') jsonrpc = member.value;
    else if (member.name === 'result') result = member.value;
    else if (member.name === 'method') name = member.value;
    else if (member.name === 'params') params = member.value;
    else if (member.name === 'error') error = member.value;
    else {
      extra ??= [];
      extra.push(member);
    }
  }
  if (json.type !== 'object') refuse(json, 'A message must be one JSON object');
  if (jsonrpc?.string !== '2.0') refuse(json, '"jsonrpc" must be "2.0"');
  if (name === undefined) {
    if (!result === !error) refuse(json, 'A message needs a "method", or one of "result" and "error"');
    if (result && (result.type !== 'object' || !isId(id))) refuse(json, '"result" must be an object, with an "id"');
    if (error && (!Number.isInteger(error.get('code')?.number) || error.get('message')?.type !== 'string')) {
      refuse(json, '"error" must have an integer "code" and a string "message"');
    }
    return { kind: 'response', id: isId(id) ? id : undefined, result, error, extra };
  }
  const method = name.string;
  if (method === undefined) refuse(json, '"method" must be a string');
  if (result || error) refuse(json, 'A request cannot have a "result" or an "error"');
  if (params.type !== 'object') refuse(json, '"params" must be an object');
  if (id === undefined) return { kind: 'notification', method, params, extra };
  if (!isId(id)) refuse(json, '"id" must be a string or an integer');
  return { kind: 'request', id, method, params, extra };
}

function refuseAmbiguous(json: Json, object: Json, decisive: readonly string[]): void {
  const key = ambiguousKey(object, decisive);
  if (key !== undefined) refuse(json, ambiguityMessage(key));
}

export function ambiguityMessage(key: string): string {
  return `Duplicate key ${JSON.stringify(key.slice(0, 64))}: it is repeated, or is a known key in another letter case`;
}

/** As `toMessage`, and refuses what a server could read differently than we do. */
export function toClientMessage(json: Json): Message {
  refuseAmbiguous(json, json, ENVELOPE_KEYS);
  if (json.type === 'object' && !json.get('method') && !json.get('result') && !json.get('error')) {
    refuse(json, 'A request needs a "method"', Code.invalidRequest, false);
  }
  const message = toMessage(json);
  if (message.kind === 'response') return message;
  refuseAmbiguous(json, message.params, PARAMS_KEYS);
  const meta = message.params.get('_meta');
  if (meta === undefined) return message;
  if (meta.type !== 'object') refuse(json, '"_meta" must be an object', Code.invalidParams);
  refuseAmbiguous(json, meta, META_KEYS);
  const token = meta.get(PROGRESS_TOKEN);
  if (token && !isId(token)) refuse(json, '"progressToken" must be a string or an integer', Code.invalidParams);
  return message;
}
