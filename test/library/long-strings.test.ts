import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parse, stringify } from '../../src/embedded/long-strings.js';
import { fromText } from '../../src/json/bytes.js';

// The low byte of U+0161 is that of "a".
const special = fc.constantFrom('', '', '"', '\\', '\n', '\x7f', 'é', '世', '\u0161', '\ud800', '🌍');
const long = fc
  .tuple(special, fc.oneof(fc.nat(65_536), fc.constant(65_536)))
  .map(([put, at]) => 'a'.repeat(at) + put + 'a'.repeat(65_536 - at));
const odd = fc.constantFrom(undefined, Number.NaN, new Date(0), () => {}, { toJSON: () => 'own' }, new Map([[1, 2]]));
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 4 },
    fc.oneof(long, odd, fc.jsonValue({ maxDepth: 1 })),
    fc.array(tie('value'), { maxLength: 3 }),
    fc.dictionary(fc.string({ unit: 'binary', maxLength: 3 }), tie('value'), { maxKeys: 3 }),
  ),
}));

test('stringify gives the bytes that JSON.stringify does', () => {
  const same = (beside: unknown, text: string): boolean => {
    const message = { content: [{ text, beside }, beside], beside };
    const json = stringify(message);
    const expected = Buffer.from(JSON.stringify(message)).toString('latin1');
    return json.pieces.join('') === expected && json.bytes === expected;
  };
  fc.assert(fc.property(value, long, same), { seed: 1, numRuns: 300 });
});

test('a cycle is an error', () => {
  const cycle: Record<string, unknown> = { text: 'a'.repeat(65_536) };
  cycle.self = cycle;
  expect(() => stringify(cycle)).toThrow(TypeError);
});

test('parse gives the value that JSON.parse does', () => {
  const word = fc.oneof(fc.constantFrom('', ':', 'é', '__proto__', '0'), long);
  const small = fc.oneof(word, fc.integer(), fc.array(word, { maxLength: 2 }));
  const same = (fields: object, text: string, indent: number): boolean => {
    const written = JSON.stringify({ ...fields, text }, null, indent).replaceAll('":', '" :');
    return JSON.stringify(parse(fromText(written))) === JSON.stringify(JSON.parse(written));
  };
  fc.assert(fc.property(fc.dictionary(word, small, { maxKeys: 2 }), long, fc.nat(2), same), { seed: 1, numRuns: 500 });
});
