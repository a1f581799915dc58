import fc from 'fast-check';
import type { Bytes } from '../../src/json/bytes.js';

export const RUNS = { seed: 20260728, numRuns: 1000 };

/** Any text that UTF-8 can hold, and long runs that pass the scanners' fast paths. */
export const anyText = fc.oneof(
  fc.string({ unit: 'binary' }),
  fc.string({ unit: fc.constantFrom('a', '"', '\\', '\n', 'é', '/'), minLength: 40, maxLength: 300 }),
  fc.string({ minLength: 44, maxLength: 52 }),
);

const space = fc.constantFrom('', '', '', ' ', '\t', '\r\n ');
const escapeAll = (text: string): string =>
  `"${text.replace(/./gs, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)}"`;
const spelled = (texts: fc.Arbitrary<string>): fc.Arbitrary<string> =>
  fc.tuple(texts, fc.nat(4)).map(([text, way]) => (way === 0 ? escapeAll(text) : JSON.stringify(text)));
const padded = (inner: fc.Arbitrary<string>): fc.Arbitrary<string> =>
  fc.tuple(space, inner, space).map((parts) => parts.join(''));

export const anyKey = fc.oneof(fc.constantFrom('id', 'name', '__proto__', ''), anyText);

/** JSON in spellings that `JSON.stringify` would never choose, with repeated keys. */
export const { value: jsonText, object: objectText } = fc.letrec<{ value: string; object: string }>((tie) => ({
  value: padded(
    fc.oneof(
      { maxDepth: 4 },
      fc.constantFrom('true', 'false', 'null', '0', '-0', '1.0', '1e400', '2E-7', '-1.5e+3', '9007199254740993'),
      spelled(anyText),
      fc.array(tie('value'), { maxLength: 4 }).map((items) => `[${items.join(',') || ' '}]`),
      tie('object'),
    ),
  ),
  object: fc
    .array(fc.tuple(padded(spelled(anyKey)), tie('value')), { maxLength: 4 })
    .map((members) => `{${members.map((member) => member.join(':')).join(',')}}`),
}));

export const cuts = fc.array(fc.nat(), { maxLength: 30 });

/** `bytes` in chunks, some of them empty. */
export function chunks(bytes: string, at: number[]): Bytes[] {
  const ends = [...at.map((cut) => cut % (bytes.length + 1)).sort((a, b) => a - b), bytes.length];
  return ends.map((end, index) => bytes.slice(ends[index - 1] ?? 0, end) as Bytes);
}
