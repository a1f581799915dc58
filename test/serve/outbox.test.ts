import { PassThrough } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import type { Bytes } from '../../src/json/bytes.js';
import { encode, type Message, newNotification, resultResponse } from '../../src/protocol/message.js';
import { Outbox } from '../../src/wire/outbox.js';
import { PIECE, WritableSink } from '../../src/wire/writable-sink.js';
import type { RpcMessage } from '../support/wire.js';

const MIB = 2 ** 20;
const note = (name: string, params = {}): Message => newNotification(`notifications/${name}`, params);
const filler = (size: number): Message => resultResponse({ padding: 'x'.repeat(size) });

/** What a reader gets that reads nothing until all of `sent` has been written. */
async function readLate(sent: Message[], onOverflow: () => void): Promise<RpcMessage[]> {
  const stream = new PassThrough();
  const outbox = new Outbox(new WritableSink(stream), MIB, onOverflow);
  for (const message of [filler(MIB), ...sent]) outbox.write(`${encode(message)}\n` as Bytes, message);
  outbox.end();
  const lines = (await buffer(stream)).toString().trim().split('\n');
  return lines.map((line) => JSON.parse(line)).filter(({ result }) => !result?.padding);
}

const burst = [
  note('progress', { progressToken: 'a', progress: 1 }),
  note('progress', { progressToken: 'b', progress: 2 }),
  note('message', { progress: 3 }),
  note('resources/updated', { progress: 4 }),
  note('progress', { progressToken: 'a', progress: 5 }),
  resultResponse({ progress: 6 }),
];

test.each([
  ['just under 4 MiB behind loses nothing', 4 * MIB - 1000, [1, 2, 3, 4, 5, 6], false],
  ['over 4 MiB behind loses logs and stale progress', 4 * MIB, [2, 4, 5, 6], false],
  ['past its room as well gets responses alone, and is reported', 5 * MIB, [6], true],
])('a reader that is %s', async (_name, behind, expected, overflows) => {
  const onOverflow = vi.fn();
  const received = await readLate([filler(behind), ...burst], onOverflow);
  expect(received.map(({ params, result }) => (params ?? result)?.progress)).toEqual(expected);
  expect(onOverflow.mock.calls.length > 0).toBe(overflows);
});

test('a sink delivers every byte in order, whatever the sizes and the timing', async () => {
  const write = fc.tuple(fc.constantFrom(0, 1, 20_000, 65_536, PIECE, PIECE + 1, 2 * PIECE + 5), fc.boolean());
  await fc.assert(
    fc.asyncProperty(fc.array(write, { maxLength: 5 }), async (writes) => {
      const stream = new PassThrough();
      const received = buffer(stream);
      const sink = new WritableSink(stream);
      const texts = writes.map(([size], index) => String.fromCharCode(0xe0 + index).repeat(size));
      for (const [index, text] of texts.entries()) {
        sink.write(text as Bytes);
        if (writes[index]?.[1]) await nextTurn();
      }
      sink.end();
      expect((await received).toString('latin1') === texts.join('')).toBe(true);
    }),
    { seed: 1, numRuns: 60 },
  );
});
