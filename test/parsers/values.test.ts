import { validateHeaderValue } from 'node:http';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Json } from '../../src/json/json.js';
import { byteCount, milliseconds } from '../../src/protocol/units.js';
import { decodeValue, encodeValue, paramHeaders, paramMismatch } from '../../src/wire/mirrored.js';
import { toolMirrors } from '../../src/wire/tool-mirrors.js';
import { anyText, RUNS } from './arbitraries.js';

const text = fc.oneof(
  anyText,
  anyText.map((inner) => `=?base64?${inner}?=`),
);
const annotated = (name: unknown, type = 'string'): object => ({ type, 'x-mcp-header': name });

test('any text survives as a header value, trimmed as HTTP trims it', () => {
  fc.assert(
    fc.property(text, (value) => {
      validateHeaderValue('mcp-name', encodeValue(value));
      expect(decodeValue(encodeValue(value).trim())).toBe(value);
    }),
    RUNS,
  );
});

test('Base64 is decoded exactly when it is padded and holds UTF-8', () => {
  fc.assert(
    fc.property(fc.string({ unit: fc.constantFrom(...'QUJDw6k/+=_ '), maxLength: 8 }), (encoded) => {
      let expected: string | undefined;
      try {
        const bytes = Buffer.from(atob(encoded), 'latin1');
        if (encoded.length % 4 === 0 && !encoded.includes(' '))
          expected = new TextDecoder('utf-8', { fatal: true }).decode(bytes);
      } catch {
        expected = undefined;
      }
      expect(decodeValue(`=?base64?${encoded}?=`)).toBe(expected);
    }),
    { ...RUNS, numRuns: 5000 },
  );
});

test('headers that were built from one argument match it, and no other', () => {
  const { mirrors } = toolMirrors({ properties: { outer: { properties: { inner: annotated('Inner') } } } });
  const value = fc.oneof(text, fc.maxSafeInteger(), fc.boolean(), fc.constant(null));
  const params = (inner: unknown): Json => Json.of({ arguments: { outer: { inner } } });
  fc.assert(
    fc.property(value, value, (sent, other) => {
      const headers = paramHeaders(mirrors, params(sent), undefined);
      expect(paramMismatch(mirrors, params(sent), headers)).toBeUndefined();
      if (`${sent}` !== `${other}`) expect(paramMismatch(mirrors, params(other), headers)).toContain('Mcp-Param-Inner');
    }),
    RUNS,
  );
});

test.each([
  [{ properties: { a: annotated('') } }, 'is empty'],
  [{ properties: { a: annotated('A B') } }, 'not an HTTP token'],
  [{ properties: { a: annotated('A\n') } }, 'not an HTTP token'],
  [{ properties: { a: annotated('A', 'number') } }, 'not string, integer or boolean'],
  [{ properties: { a: annotated('A'), b: annotated('a') } }, 'is repeated'],
  [{ properties: { a: { items: annotated('A') } } }, 'not reachable'],
  [{ anyOf: [{ properties: { a: annotated('A') } }] }, 'not reachable'],
  [{ $defs: { a: annotated('A') } }, 'not reachable'],
])('the schema %j is invalid', (schema, problem) => {
  expect(toolMirrors(schema).problem).toContain(problem);
});

test("the annotation's name as a property's name, or in a default, is only data", () => {
  const schema = { properties: { 'x-mcp-header': { type: 'object', default: annotated('A') } } };
  expect(toolMirrors(schema)).toEqual({ mirrors: [], problem: undefined });
});

test('durations and sizes take units in any letter case', () => {
  expect(['250ms', '1.5s', '2 M', '1h', '7d', 5].map((given) => milliseconds(given, 'x'))).toEqual([
    250, 1500, 120_000, 3_600_000, 604_800_000, 5,
  ]);
  expect(['512B', '100kB', '64MiB', '1gb'].map((given) => byteCount(given, 'x'))).toEqual([512, 100_000, 2 ** 26, 1e9]);
});

test.each(['10', '0s', '-1s', '1e3s', 's', '1constructor', '1MB', Number.NaN])('%s is not a duration', (given) => {
  expect(() => milliseconds(given, '--option')).toThrow('--option must be above zero and carry a unit');
});
