import { isUtf8 } from 'node:buffer';
import { BLOCK, skipAsciiBlocks } from './blocks.js';

/**
 * UTF-8 bytes held in a string, one byte a character. Such strings slice and join without a copy and reach a socket
 * unchanged under the `latin1` encoding. The brand keeps them apart from text.
 */
export type Bytes = string & { readonly brand: 'bytes' };

/** Bytes, or a long run of them in pieces, which joining would copy. */
export type Body = Bytes | readonly Bytes[];

export function piecesOf(body: Body): readonly Bytes[] {
  return typeof body === 'string' ? [body] : body;
}

export function joined(body: Body): Bytes {
  return typeof body === 'string' ? body : (body.join('') as Bytes);
}

// biome-ignore lint/suspicious/noControlCharactersInRegex: the whole ASCII range is meant
const NOT_ASCII = /[^\x00-\x7f]/;
/** From this length on, counting in native code beats a regular expression. */
const LONG = 256;

/** V8 answers this at once for a string that it holds in single bytes. */
const WIDE = /[\u0100-\uffff]/;

/** Whether each character is one byte wide. */
export function isNarrow(text: string): boolean {
  return !WIDE.test(text);
}

function isAscii(text: string): boolean {
  if (text.length < LONG) return !NOT_ASCII.test(text);
  if (!isNarrow(text)) return false;
  const rest = text.slice(skipAsciiBlocks(text));
  return rest.length < BLOCK && Buffer.byteLength(rest) === rest.length;
}

export function fromBuffer(buffer: Buffer, start?: number, end?: number): Bytes {
  return buffer.toString('latin1', start, end) as Bytes;
}

export function toBuffer(bytes: Bytes): Buffer {
  return Buffer.from(bytes, 'latin1');
}

export function fromText(text: string): Bytes {
  return isAscii(text) ? (text as Bytes) : fromBuffer(Buffer.from(text));
}

export function toText(bytes: Bytes): string {
  return isAscii(bytes) ? bytes : toBuffer(bytes).toString();
}

export function isValidUtf8(bytes: Bytes): boolean {
  return isAscii(bytes) || isUtf8(toBuffer(bytes));
}

/** A copy to keep for long: a slice pins the whole chunk that it was cut from. */
export function detach(bytes: Bytes): Bytes {
  return fromBuffer(toBuffer(bytes));
}
