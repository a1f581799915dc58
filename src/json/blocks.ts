/**
 * A large message is mostly one long string with no escapes, such as an image in Base64. These cross it a block at a
 * time, several times as fast as a regular expression. Each takes one-byte characters, and gives where to go on from.
 */
import { isAscii } from 'node:buffer';

export const BLOCK = 16_384;
const words = new Int32Array(BLOCK / 4);
const block = Buffer.from(words.buffer);

function load(part: string): Buffer {
  block.write(part, 'latin1');
  return block;
}

function skipBlocks(text: string, start: number, passes: (part: string) => boolean): number {
  let at = start;
  while (at + BLOCK <= text.length && passes(text.slice(at, at + BLOCK))) at += BLOCK;
  return at;
}

/** Takes four bytes at once. One under 0x20 or over 0x7f leaves the top bit of a byte set. */
function odd(index: number): number {
  const word = words[index] as number;
  return word | (word - 0x20202020);
}

function isPlain(part: string): boolean {
  if (part.includes('"') || part.includes('\\')) return false;
  load(part);
  let bits = 0;
  for (let i = 0; i < BLOCK / 4; i += 4) bits |= odd(i) | odd(i + 1) | odd(i + 2) | odd(i + 3);
  return (bits & 0x80808080) === 0;
}

/** Skips ASCII that a JSON string holds as it is. */
export function skipPlainBlocks(text: string, start: number): number {
  return skipBlocks(text, start, isPlain);
}

export function skipAsciiBlocks(text: string): number {
  return skipBlocks(text, 0, (part) => isAscii(load(part)));
}
