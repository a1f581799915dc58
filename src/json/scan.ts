/** Finds where JSON values end, checking the grammar of RFC 8259 and building nothing. */

import { skipPlainBlocks } from './blocks.js';
import type { Bytes } from './bytes.js';

/** Deeper values overflow the stack of many parsers, which would take a shared server down. */
export const MAX_DEPTH = 1000;

/** Names a position and never the text there, so that it is safe to log. */
export class JsonError extends Error {
  constructor(
    reason: string,
    readonly offset: number,
  ) {
    super(`${reason} at byte ${offset}`);
  }
}

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
export const COMMA = 0x2c;
export const OPEN_OBJECT = 0x7b;
export const CLOSE_OBJECT = 0x7d;
export const OPEN_ARRAY = 0x5b;
export const CLOSE_ARRAY = 0x5d;

// biome-ignore lint/suspicious/noControlCharactersInRegex: JSON forbids them in strings
const STRING_RUN = /[^"\\\x00-\x1f]*(?:\\(?:["\\/bfnrt]|u[\da-fA-F]{4})[^"\\\x00-\x1f]*){0,1024}/y;
/** Starting a regular expression costs about as much as this many turns of a loop. */
const SHORT_STRING = 48;

/** The bracket that closes each open level. Scanning is synchronous, so one stack serves all. */
const closers = new Uint8Array(MAX_DEPTH);

/** The byte at `at`, or -1 past the end: one read out of bounds would slow every later read. */
export function byteAt(text: Bytes, at: number): number {
  return at < text.length ? text.charCodeAt(at) : -1;
}

export function unexpected(text: Bytes, at: number): JsonError {
  return new JsonError(at < text.length ? 'unexpected character' : 'unexpected end', at);
}

export function skipSpace(text: Bytes, start: number): number {
  let at = start;
  while (at < text.length) {
    const byte = text.charCodeAt(at);
    if (byte > 0x20 || (byte !== 0x20 && byte !== 0x0a && byte !== 0x0d && byte !== 0x09)) break;
    at++;
  }
  return at;
}

/** The end of the string that opens at `start`, if it is short, ASCII and free of escapes; else -1. */
export function skipPlainString(text: Bytes, start: number): number {
  if (byteAt(text, start) !== QUOTE) throw unexpected(text, start);
  const limit = Math.min(text.length, start + SHORT_STRING);
  for (let at = start + 1; at < limit; at++) {
    const byte = text.charCodeAt(at);
    if (byte === QUOTE) return at + 1;
    if (byte < 0x20 || byte === BACKSLASH || byte > 0x7f) break;
  }
  return -1;
}

export function skipString(text: Bytes, start: number): number {
  const end = skipPlainString(text, start);
  if (end >= 0) return end;
  for (let at = skipPlainBlocks(text, start + 1); ; at = STRING_RUN.lastIndex) {
    STRING_RUN.lastIndex = at;
    STRING_RUN.test(text);
    if (byteAt(text, STRING_RUN.lastIndex) === QUOTE) return STRING_RUN.lastIndex + 1;
    if (STRING_RUN.lastIndex === at) throw unexpected(text, at);
  }
}

/** From the end of a key to the start of its value. */
export function skipColon(text: Bytes, start: number): number {
  const at = skipSpace(text, start);
  if (byteAt(text, at) !== 0x3a) throw unexpected(text, at);
  return skipSpace(text, at + 1);
}

function skipDigits(text: Bytes, start: number): number {
  let at = start;
  while (at < text.length && (text.charCodeAt(at) - 0x30) >>> 0 < 10) at++;
  if (at === start) throw unexpected(text, at);
  return at;
}

function skipNumber(text: Bytes, start: number): number {
  let at = byteAt(text, start) === 0x2d ? start + 1 : start;
  at = byteAt(text, at) === 0x30 ? at + 1 : skipDigits(text, at);
  if (byteAt(text, at) === 0x2e) at = skipDigits(text, at + 1);
  if ((byteAt(text, at) | 0x20) !== 0x65) return at;
  const sign = byteAt(text, at + 1);
  return skipDigits(text, sign === 0x2b || sign === 0x2d ? at + 2 : at + 1);
}

function skipScalar(text: Bytes, at: number, byte: number): number {
  if (byte === QUOTE) return skipString(text, at);
  if (byte <= 0x39) return skipNumber(text, at);
  const word = byte === 0x74 ? 'true' : byte === 0x66 ? 'false' : 'null';
  if (!text.startsWith(word, at)) throw unexpected(text, at);
  return at + word.length;
}

/** The end of the value at `start`, which lies inside `outer` levels. Throws JsonError. */
export function skipValue(text: Bytes, start: number, outer: number): number {
  let at = start;
  let depth = outer;
  for (;;) {
    const byte = byteAt(text, at);
    if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) {
      if (depth === MAX_DEPTH) throw new JsonError(`nesting deeper than ${MAX_DEPTH} levels`, at);
      at = skipSpace(text, at + 1);
      // In ASCII, each closing bracket comes two after its opening one.
      if (byteAt(text, at) !== byte + 2) {
        closers[depth++] = byte + 2;
        if (byte === OPEN_OBJECT) at = skipColon(text, skipString(text, at));
        continue;
      }
      at++;
    } else {
      at = skipScalar(text, at, byte);
    }
    for (;;) {
      if (depth === outer) return at;
      at = skipSpace(text, at);
      const next = byteAt(text, at);
      if (next === COMMA) break;
      if (next !== closers[--depth]) throw unexpected(text, at);
      at++;
    }
    at = skipSpace(text, at + 1);
    if (closers[depth - 1] === CLOSE_OBJECT) at = skipColon(text, skipString(text, at));
  }
}
