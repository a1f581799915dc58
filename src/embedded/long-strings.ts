/**
 * `JSON.stringify` and `JSON.parse`, on bytes. A large message is mostly one string, such as an image in Base64. If
 * that needs no escapes, it is moved as it is and never copied.
 */

import { skipPlainBlocks } from '../json/blocks.js';
import { type Bytes, fromText, isNarrow, toText } from '../json/bytes.js';
import { Json } from '../json/json.js';
import { byteAt, skipSpace } from '../json/scan.js';

const COLON = 0x3a;
const LONG = 65_536;
/** The search for long strings goes this deep and this wide, so that dense data does not pay for it. */
const DEPTH = 4;
const WIDTH = 8;
/** A document with more strings than this is parsed whole. */
const MAX_STRINGS = 200;
const ESCAPED = /[^ !#-[\]-\uffff]/;

function holdsLong(value: unknown, depth: number): boolean {
  if (typeof value === 'string') return value.length >= LONG;
  if (typeof value !== 'object' || value === null || depth === 0 || 'toJSON' in value) return false;
  if (Array.isArray(value)) return value.length <= WIDTH && value.some((item) => holdsLong(item, depth - 1));
  if (Object.getPrototypeOf(value) !== Object.prototype) return false;
  let seen = 0;
  for (const key in value) {
    if (++seen > WIDTH) break;
    if (holdsLong((value as Record<string, unknown>)[key], depth - 1)) return true;
  }
  return false;
}

function writeString(text: string): Json {
  const start = text.slice(0, isNarrow(text) ? skipPlainBlocks(text, 0) : 0);
  const rest = text.slice(start.length);
  const escaped = ESCAPED.test(rest) || !rest.isWellFormed() ? JSON.stringify(rest).slice(1, -1) : rest;
  return Json.fromPieces(['"', start, fromText(escaped), '"'] as Bytes[]);
}

/** Undefined for what JSON leaves out. An object keeps its members apart, so that reading one scans no other. */
function write(value: unknown, depth: number): Json | undefined {
  if (!holdsLong(value, depth)) {
    const text: string | undefined = JSON.stringify(value);
    return text === undefined ? undefined : Json.raw(fromText(text));
  }
  if (typeof value === 'string') return writeString(value);
  if (Array.isArray(value)) {
    const items = Array.from(value, (item, index) => [
      index === 0 ? '[' : ',',
      ...(write(item, depth - 1)?.pieces ?? ['null']),
    ]);
    return Json.fromPieces([...items.flat(), ']'] as Bytes[]);
  }
  const fields = Object.entries(value as object).map(([key, member]) => [key, write(member, depth - 1)]);
  return Json.object(Object.fromEntries(fields));
}

/** Throws as `JSON.stringify` does. */
export function stringify(value: object): Json {
  return write(value, DEPTH) as Json;
}

/** Takes valid JSON. */
export function parse(bytes: Bytes): unknown {
  if (bytes.length < LONG || bytes.includes('\\')) return JSON.parse(toText(bytes));
  // With no backslash, quotes come in pairs, and no string can hold the NUL that marks one we have taken out.
  const taken: string[] = [];
  let rest = '';
  let done = 0;
  let open = bytes.indexOf('"');
  for (let count = 0; open >= 0 && count < MAX_STRINGS; count++) {
    const end = bytes.indexOf('"', open + 1) + 1;
    if (end - open >= LONG && byteAt(bytes, skipSpace(bytes, end)) !== COLON) {
      rest += `${bytes.slice(done, open)}"\\u0000${taken.length}"`;
      taken.push(bytes.slice(open + 1, end - 1));
      done = end;
    }
    open = bytes.indexOf('"', end);
  }
  rest += bytes.slice(done);
  if (rest.length >= LONG) return JSON.parse(toText(bytes));
  return JSON.parse(toText(rest as Bytes), (_key, value) =>
    typeof value === 'string' && value[0] === '\0' ? toText(taken[Number(value.slice(1))] as Bytes) : value,
  );
}
