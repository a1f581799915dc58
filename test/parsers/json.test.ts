import { isUtf8 } from 'node:buffer';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { type Bytes, fromText, isValidUtf8, toText } from '../../src/json/bytes.js';
import { canonical } from '../../src/json/canonical.js';
import { Json, MAX_KEYS } from '../../src/json/json.js';
import { ambiguousKey } from '../../src/json/keys.js';
import { JsonError, MAX_DEPTH } from '../../src/json/scan.js';
import { BadMessage, parse, parseFromClient, toClientMessage } from '../../src/protocol/decode.js';
import { encode } from '../../src/protocol/message.js';
import { anyKey, anyText, jsonText, objectText, RUNS } from './arbitraries.js';

const levels = fc.nat(3);
const read = (json: Json): unknown => JSON.parse(toText(json.bytes));

/** The value by way of the accessors, without `JSON.parse` of anything but a scalar. */
function walk(json: Json): unknown {
  if (json.type === 'object') return Object.fromEntries(json.members.map(({ name, value }) => [name, walk(value)]));
  return json.type === 'array' ? json.items.map(walk) : (json.string ?? json.number ?? json.value);
}

function succeeds(work: () => unknown, failure: new (...args: never[]) => Error): boolean {
  try {
    work();
    return true;
  } catch (error) {
    expect(error).toBeInstanceOf(failure);
    return false;
  }
}

const damaged = (texts: fc.Arbitrary<string>): fc.Arbitrary<string> =>
  fc
    .tuple(texts, fc.nat(), fc.nat(2), fc.constantFrom('', ...'{}[]",:\\0-+.eEu\n\0 tn\x7f\u00a0'))
    .map(([text, at, removed, put]) => [...text].toSpliced(at % (text.length + 1), removed, put).join(''));

test('a document reads as JSON.parse reads it, and keeps its bytes', () => {
  fc.assert(
    fc.property(jsonText, levels, (text, depth) => {
      const json = Json.parse(fromText(text), depth);
      expect(toText(json.bytes)).toBe(text.trim());
      expect(walk(json)).toEqual(JSON.parse(text));
    }),
    RUNS,
  );
});

test('a damaged document is accepted exactly when JSON.parse accepts it', () => {
  fc.assert(
    fc.property(damaged(jsonText), levels, (text, depth) => {
      expect(succeeds(() => Json.parse(fromText(text), depth), JsonError)).toBe(
        succeeds(() => JSON.parse(text), SyntaxError),
      );
    }),
    { ...RUNS, numRuns: 5000 },
  );
});

test('a long string is judged as JSON.parse and isUtf8 judge it, wherever its one odd byte is', () => {
  const nearEdge = fc.tuple(fc.nat(3), fc.nat(9)).map(([block, offset]) => Math.max(0, block * 16_384 + offset - 5));
  const odd = fc.oneof(
    fc.nat(255).map((byte) => String.fromCharCode(byte)),
    fc.constantFrom('"', '\\', '\\n', '\\"', '\\u00e9', '\x1f', '\xc3\xa9', '","'),
  );
  fc.assert(
    fc.property(fc.oneof(nearEdge, fc.nat(50_000)), odd, fc.constantFrom(' ', 'a', '\x7f'), (at, put, filler) => {
      const text = `["${filler.repeat(at)}${put}${filler.repeat(50_000 - at)}"]` as Bytes;
      expect(succeeds(() => Json.parse(text), JsonError)).toBe(succeeds(() => JSON.parse(text), SyntaxError));
      expect(isValidUtf8(text)).toBe(isUtf8(Buffer.from(text, 'latin1')));
    }),
    { ...RUNS, numRuns: 3000 },
  );
});

test('a splice changes one member, and leaves the bytes of the others', () => {
  fc.assert(
    fc.property(objectText, anyKey, anyText, levels, (text, key, value, depth) => {
      const json = Json.parse(fromText(text), depth);
      const others = Object.entries(JSON.parse(text)).filter(([name]) => name !== key);
      const changed = json.with(key, value);
      expect(read(changed)).toEqual(Object.fromEntries([...others, [key, value]]));
      expect(read(json.without([key]))).toEqual(Object.fromEntries(others));
      for (const member of json.members) if (member.name !== key) expect(changed.bytes).toContain(member.value.bytes);
    }),
    RUNS,
  );
});

test('the canonical form ignores spelling and the order of keys', () => {
  fc.assert(
    fc.property(objectText, (text) => {
      const reversed = Object.fromEntries(Object.entries(JSON.parse(text)).reverse());
      expect(canonical(Json.parse(fromText(text)))).toBe(canonical(Json.of(reversed)));
      expect(JSON.stringify(JSON.parse(canonical(Json.of(reversed)))).length).toBe(JSON.stringify(reversed).length);
    }),
    RUNS,
  );
});

test('a key is ambiguous exactly when it repeats or is a decisive one in other case', () => {
  const lookalikes = ['TASK', 'Task', 'taſk', 'tas\u212a'];
  const key = fc.oneof(fc.constantFrom('task', ...lookalikes), { weight: 12, arbitrary: fc.nat(60).map(String) });
  fc.assert(
    fc.property(fc.array(key, { maxLength: 12 }), (keys) => {
      const json = Json.parse(fromText(`{${keys.map((name) => `"${name}":0`).join()}}`));
      const expected = keys.find((name, index) => lookalikes.includes(name) || keys.indexOf(name) < index);
      expect(ambiguousKey(json, ['task'])).toBe(expected);
    }),
    RUNS,
  );
});

test('UTF-8 is valid exactly when a strict decoder takes it', () => {
  fc.assert(
    fc.property(anyText, fc.nat(), fc.nat(255), (text, at, byte) => {
      const buffer = Buffer.from(text);
      buffer[at % (buffer.length + 1)] = byte;
      const valid = succeeds(() => new TextDecoder('utf-8', { fatal: true }).decode(buffer), TypeError);
      expect(isValidUtf8(buffer.toString('latin1') as Bytes)).toBe(valid);
    }),
    RUNS,
  );
});

test("a client's message is refused as a BadMessage, or is relayed on one line with the same meaning", () => {
  const request = objectText.map(
    (args) => `{"id":7,"jsonrpc":"2.0","method":"m","params":{"arguments":${args}},"x":1}`,
  );
  fc.assert(
    fc.property(fc.oneof(request, damaged(request)), (text) => {
      const relay = (): string => toText(encode(toClientMessage(parseFromClient(fromText(text)))));
      if (!succeeds(relay, BadMessage)) return;
      expect(relay()).not.toMatch(/[\r\n]/);
      expect(JSON.parse(relay())).toEqual(JSON.parse(text));
    }),
    RUNS,
  );
});

test('the id of a broken response is found at either end, and never in its result', () => {
  fc.assert(
    fc.property(objectText, fc.nat(), fc.boolean(), (inner, id, first) => {
      const result = `"result":{"id":-1,"inner":${inner},"broken":NaN,"id":-2}`;
      const text = first ? `{"jsonrpc":"2.0","id":${id},${result}}` : `{${result},"jsonrpc":"2.0","id":${id}}`;
      expect(() => parse(fromText(text))).toThrow(
        expect.objectContaining({ isResponse: true, id: expect.objectContaining({ number: id }) }),
      );
    }),
    RUNS,
  );
});

test.each([0, 3])('the limit on depth is exact, with %i levels indexed', (depth) => {
  const nested = (count: number): Bytes => `${'{"a":'.repeat(count)}0${'}'.repeat(count)}` as Bytes;
  expect(Json.parse(nested(MAX_DEPTH), depth).type).toBe('object');
  expect(() => Json.parse(nested(MAX_DEPTH + 1), depth)).toThrow('deeper than 1000');
});

test('the limit on keys is exact', () => {
  const wide = (count: number): Bytes => `{${Array(count).fill('"a":0').join()}}` as Bytes;
  expect(Json.parse(wide(MAX_KEYS), 1).members.length).toBe(MAX_KEYS);
  expect(() => Json.parse(wide(MAX_KEYS + 1), 1)).toThrow('more than 100000 keys');
});

test('a string of a million escapes does not overflow the stack', () => {
  const text = '\n"é'.repeat(500_000);
  expect(Json.parse(fromText(JSON.stringify(text))).string === text).toBe(true);
});

test('the pieces of a value, edited or not, join to that value', () => {
  const property = fc.property(objectText, levels, anyKey, (text, depth, key) => {
    const json = Json.parse(fromText(text), depth);
    for (const one of [json, json.with(key, 'é'), json.without([key])]) {
      expect(JSON.parse(toText(one.pieces.join('') as Bytes))).toEqual(read(one));
    }
  });
  fc.assert(property, RUNS);
});
