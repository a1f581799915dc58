import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fromText, toText } from '../../src/json/bytes.js';
import { amidStrayText } from '../../src/outbound/stray.js';
import { encode } from '../../src/protocol/message.js';
import { EventReader, event } from '../../src/wire/events.js';
import { LineBuffer } from '../../src/wire/line-buffer.js';
import { LineReader } from '../../src/wire/lines.js';
import { anyText, chunks, cuts, objectText, RUNS } from './arbitraries.js';

test('lines are those of split(), and exactly those over the limit are refused', () => {
  const stream = fc.string({
    unit: fc.constantFrom('a', 'b', 'c', '\xe9', '\r', '\n', '\r\n'),
    maxLength: 80,
    size: 'max',
  });
  fc.assert(
    fc.property(stream, cuts, fc.integer({ min: 1, max: 8 }), (text, at, limit) => {
      const seen: (string | null)[] = [];
      const reader = new LineReader(
        limit,
        (line) => seen.push(line),
        () => seen.push(null),
      );
      for (const chunk of chunks(text, at)) reader.push(chunk);
      reader.end();
      const lines = text.split('\n');
      if (lines.at(-1) === '') lines.pop();
      expect(seen).toEqual(
        lines.map((line) => line.replace(/\r$/, '')).map((line) => (line.length > limit ? null : line)),
      );
    }),
    RUNS,
  );
});

test('a line buffer passes on every byte once, and holds back only the start of a line', () => {
  const stream = fc.string({ unit: fc.constantFrom('a', 'b', 'c', '\xe9', '\n'), maxLength: 80, size: 'max' });
  fc.assert(
    fc.property(stream, cuts, fc.integer({ min: 1, max: 24 }), (text, at, room) => {
      let sent = '';
      let passed = '';
      const lines = new LineBuffer(room, (bytes) => {
        expect(bytes.endsWith('\n') || bytes.length === room || sent === '').toBe(true);
        passed += bytes;
      });
      for (const chunk of chunks(text, at)) {
        for (let rest: string = chunk; rest !== ''; ) {
          const space = lines.buffer();
          const count = space.write(rest, 'latin1');
          expect(count).toBeGreaterThan(0);
          sent += rest.slice(0, count);
          rest = rest.slice(count);
          lines.callback(count, space);
          expect(sent.slice(passed.length)).not.toContain('\n');
        }
      }
      sent = '';
      lines.flush();
      expect(passed).toBe(text);
    }),
    RUNS,
  );
});

interface Parsed {
  events: [type: string, data: string][];
  lastId: string | undefined;
  retry: number | undefined;
}

/** "Interpreting an event stream" of the HTML standard. An event with empty data carries no message. */
function interpret(stream: string): Parsed {
  const parsed: Parsed = { events: [], lastId: undefined, retry: undefined };
  let [type, data, id] = ['', '', ''];
  for (const line of stream
    .replace(/^\ufeff/, '')
    .split(/\r\n|\r|\n/)
    .slice(0, -1)) {
    const [, field, value = ''] = /^([^:]*)(?:: ?(.*))?$/s.exec(line) ?? [];
    if (line === '') {
      parsed.lastId = id || undefined;
      if (data.length > 1) parsed.events.push([type || 'message', data.slice(0, -1)]);
      [type, data] = ['', ''];
    } else if (field === 'event') type = value;
    else if (field === 'data') data += `${value}\n`;
    else if (field === 'id' && !value.includes('\0')) id = value;
    else if (field === 'retry' && /^\d+$/.test(value)) parsed.retry = Number(value);
  }
  return parsed;
}

function readEvents(stream: string, at: number[], limit = 1000): Parsed {
  const events: Parsed['events'] = [];
  const reader = new EventReader(
    limit,
    (type, data) => events.push([type, toText(data)]),
    () => events.push(['too large', '']),
  );
  chunks(fromText(stream), at).forEach(reader.open());
  return { events, lastId: reader.lastId, retry: reader.retry };
}

test('events are those of the HTML standard', () => {
  const field = fc.tuple(
    fc.constantFrom('data', 'data', 'event', 'id', 'retry', '', 'Data', 'database'),
    fc.constantFrom(':', ': ', ':  ', ''),
    fc.constantFrom('', 'a', '12', '{"a":"b: c"}', '\0'),
    fc.constantFrom('\n', '\r', '\r\n', '\n\n', '\r\n\r\n'),
  );
  fc.assert(
    fc.property(fc.constantFrom('', '\ufeff'), fc.array(field), cuts, (start, fields, at) => {
      const stream = start + fields.flat().join('');
      expect(readEvents(stream, at)).toEqual(interpret(stream));
    }),
    { ...RUNS, numRuns: 3000 },
  );
});

test('our own events read back, and one that is over the limit costs no other', () => {
  const data = anyText.map((text) => JSON.stringify(text));
  fc.assert(
    fc.property(fc.array(data), cuts, fc.integer({ min: 46, max: 56 }), (list, at, limit) => {
      const stream = list.map((text, index) => event(text, `${index}`)).join('');
      const expected = list.map((text) => (Buffer.byteLength(text) > limit ? ['too large', ''] : ['message', text]));
      expect(readEvents(stream, at, limit).events).toEqual(expected);
    }),
    RUNS,
  );
});

test('a message is found whatever was printed before it or after it', () => {
  const noise = fc
    .array(fc.oneof(fc.string(), fc.constantFrom('{', '}', '"', '{"id":1,', '{"result":{}}', '{a: 1} ')), {
      minLength: 1,
      maxLength: 5,
    })
    .map((parts) => `>${parts.join('')}`);
  fc.assert(
    fc.property(noise, objectText, fc.boolean(), (stray, result, before) => {
      const message = fromText(`{"jsonrpc":"2.0","id":5,"result":${result.replace(/[\r\n]/g, ' ')}}`);
      const found = amidStrayText(fromText(before ? stray + toText(message) : toText(message) + stray));
      expect([found.stray, found.messages.map(encode)]).toEqual([stray, [message]]);
    }),
    RUNS,
  );
});

test.each(['{"jsonrpc":"2.0","id":1,"method":"tools/call"}', '{"jsonrpc":"2.0","method":"notifications/initialized"}'])(
  'a print of what we sent, %s, is not taken for a message',
  (sent) => expect(amidStrayText(fromText(`received: ${sent}`)).messages).toEqual([]),
);
