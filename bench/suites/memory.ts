/** What `serve` holds when a message is huge, or a reader stalls. */
import { setTimeout as sleep } from 'node:timers/promises';
import { serve } from '../../test/support/processes.js';
import { modernCall } from '../calls.js';
import { program } from '../contenders.js';
import { HttpClient } from '../http-client.js';
import { memory } from '../measure.js';
import type { Report, Suite } from '../report.js';

const CHILD = ['--', ...program('echo', 'legacy')];

/** The peak memory of two results in a row, and then the least time of five, when the system has the pages at hand. */
async function oneResult(megabytes: number): Promise<[ms: number, peak: number]> {
  await using server = await serve(CHILD);
  using http = new HttpClient();
  const { body, headers } = modernCall('blob', `{"tag":"#@ID@#","size":${megabytes * 1e6}}`);
  await http.call(server.url, headers, body, 1);
  await http.call(server.url, headers, body, 2);
  const peak = memory(server.process.pid);
  const times: number[] = [];
  for (let id = 3; id < 8; id++) {
    const start = performance.now();
    // It is only counted: to hold it would take this client longer than the bridge.
    let bytes = 0;
    for await (const chunk of await http.open(server.url, 'POST', headers, body.replaceAll('@ID@', `${id}`)))
      bytes += chunk.length;
    times.push(performance.now() - start);
    if (bytes < megabytes * 1e6) throw new Error(`A reply of ${bytes} bytes is too short`);
  }
  return [Math.min(...times), peak];
}

async function stalledReader(report: Report): Promise<void> {
  await using server = await serve(CHILD);
  using http = new HttpClient();
  const flood = modernCall('progress', '{"count":200000,"size":900}', { progressToken: 'p' });
  const unread = await http.open(server.url, 'POST', flood.headers, flood.body.replace('@ID@', '1'));
  unread.on('error', () => {});
  // The child answers in order, so this call ends only when the whole flood has been through.
  const { body, headers } = modernCall();
  await sleep(100);
  await http.call(server.url, headers, body, 2);
  report.atMost('serve: peak memory, a reader stalled on 200 MB of progress', memory(server.process.pid), 200, ' MB');
}

export const suite: Suite = async (report) => {
  if (report.wants('serve: a 48 MB result')) {
    const [small] = await oneResult(12);
    const [large, peak] = await oneResult(48);
    report.note('serve: a 48 MB result', large, ' ms');
    report.note('serve: a 48 MB result, in time over a 12 MB one', large / small, 'x');
    report.atMost('serve: a 48 MB result, peak memory', peak, 300, ' MB');
  }
  if (report.wants('serve: a stalled reader')) await stalledReader(report);
};
