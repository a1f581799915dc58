import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { text } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { begin, callBody, callHeaders, raw } from '../support/raw.js';
import { toolCall, WireSession } from '../support/session.js';
import { peakMemory } from '../support/system.js';
import { ERAS, serveScripted, stateOf, textOf } from './scripted.js';

const FLOOD = { count: 20_000, size: 10_000 };

describe.runIf(process.platform === 'linux')('peak memory', () => {
  test.each(ERAS)('is under 300 MB for a 48 MB result of a %s child', async (era) => {
    await using ferry = await serveScripted(era);
    expect((await textOf(ferry.url, 'big', { size: 48e6 })).length).toBe(48e6);
    expect(peakMemory(ferry.process.pid)).toBeLessThan(300);
  });

  test('is under 300 MB for a 48 MB result on a stream', async () => {
    await using ferry = await serveScripted('legacy');
    await using session = await WireSession.open(ferry.url);
    const response = await session.post(toolCall(1, 'big', { size: 48e6 }), { accept: 'text/event-stream' });
    expect((await response.arrayBuffer()).byteLength).toBeGreaterThan(48e6);
    expect(peakMemory(ferry.process.pid)).toBeLessThan(300);
  });

  test('is under 200 MB while a reader stalls on 200 MB of progress, and it still gets the last', async () => {
    await using ferry = await serveScripted('modern');
    const sent = begin(ferry.url, callHeaders('flood'));
    sent.end(callBody('flood', JSON.stringify(FLOOD), '1', { progressToken: 'p' }));
    const [stalled] = (await once(sent, 'response')) as [IncomingMessage];
    await once(stalled, 'readable');
    await expect.poll(() => stateOf(ferry.url)).toMatchObject({ running: 0, cancelled: [] });
    expect(peakMemory(ferry.process.pid)).toBeLessThan(200);
    const body = await text(stalled);
    const steps = [...body.matchAll(/"progress":(\d+)/g)].map((match) => Number(match[1]));
    expect(steps).toEqual(steps.toSorted((a, b) => a - b));
    expect(steps.at(-1)).toBe(FLOOD.count);
    expect(body.slice(-200)).toContain('flooded');
  });
});

test('320 MB of uploads at once pass through a heap of 160 MB', async () => {
  await using ferry = await serveScripted('modern', ['--max-buffered', '16MB'], [], {
    NODE_OPTIONS: '--max-old-space-size=160',
  });
  const body = Buffer.from(callBody('pid', `{"padding":"${'x'.repeat(8e6)}"}`));
  const replies = await Promise.all(Array.from({ length: 40 }, () => raw(ferry.url, callHeaders('pid'), body)));
  // On a slow machine, some may wait too long.
  expect(new Set(replies.map(({ status }) => status).filter((status) => status !== 503))).toEqual(new Set([200]));
});
