import { isUtf8 } from 'node:buffer';

/**
 * UTF-8 bytes held in a string, one byte a character. Such strings slice and join without a copy and reach a socket
 * unchanged under the `latin1` encoding. The brand keeps them apart from text.
 */
export type Bytes = string & { readonly brand: 'bytes' };

// biome-ignore lint/suspicious/noControlCharactersInRegex: the whole ASCII range is meant
const NOT_ASCII = /[^\x00-\x7f]/;
/** From this length on, counting in native code beats a regular expression. */
const LONG = 256;

function isAscii(text: string): boolean {
  return text.length < LONG ? !NOT_ASCII.test(text) : Buffer.byteLength(text) === text.length;
}

export function fromBuffer(buffer: Buffer): Bytes {
  return buffer.toString('latin1') as Bytes;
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
