/** Timing one contender at one piece of work. Linux only: memory and CPU time come from /proc. */
import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { folder } from '../test/support/processes.js';

/** How long each measurement runs, after a warm-up of half that. */
export const SECONDS = Number(process.env.BENCH_SECONDS ?? 4);

export interface Figures {
  /** Calls a second. */
  readonly rate: number;
  /** Latencies, in milliseconds. */
  readonly median: number;
  readonly p99: number;
  /** Of the contender's own process, without its children: megabytes at the peak, and microseconds a call. */
  readonly peak?: number | undefined;
  readonly cpu?: number | undefined;
}

export type Timing = Pick<Figures, 'rate' | 'median' | 'p99'> & { readonly calls: number };

/** Megabytes: `VmHWM` is the peak, and `VmRSS` the present size. */
export function memory(pid: number | undefined, field: 'VmHWM' | 'VmRSS' = 'VmHWM'): number {
  const kilobytes = new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1];
  return (Number(kilobytes) * 1024) / 1e6;
}

function cpuMicroseconds(pid: number): number {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1]?.split(' ') ?? [];
  return (Number(fields[11]) + Number(fields[12])) * 10_000;
}

/** Warms up, and then times `run` and watches the process `pid`. */
export async function measure(pid: number | undefined, run: (seconds: number) => Promise<Timing>): Promise<Figures> {
  await run(Math.ceil(SECONDS / 2));
  if (pid === undefined) return run(SECONDS);
  const before = cpuMicroseconds(pid);
  const timing = await run(SECONDS);
  return { ...timing, peak: memory(pid), cpu: (cpuMicroseconds(pid) - before) / timing.calls };
}

/** What wrk sends, and what it demands of each reply; see wrk.lua. */
export interface Load {
  /** `@ID@` becomes a fresh number. */
  readonly body: string;
  readonly headers: Readonly<Record<string, string>>;
  /** Default: 32. */
  readonly connections?: number;
  /** Default: `"result"`. */
  readonly expect?: string;
  readonly leastBytes?: number;
  /** A Lua script that builds on wrk.lua, for requests that differ in more than their id. */
  readonly script?: string;
}

let runs = 0;

/** Rejects if any reply is wrong. */
export async function wrk(url: string, load: Load, seconds: number): Promise<Timing> {
  using files = folder();
  const body = join(files.path, 'body');
  writeFileSync(body, load.body);
  const { stdout } = await promisify(execFile)('wrk', [
    ...[
      '-t1',
      `-c${load.connections ?? 32}`,
      `-d${seconds}s`,
      '--timeout',
      '60s',
      '-s',
      load.script ?? 'bench/wrk.lua',
    ],
    ...Object.entries(load.headers).flatMap(([name, value]) => ['-H', `${name}: ${value}`]),
    ...[url, '--', body, load.expect ?? '"result"', `${load.leastBytes ?? 0}`, `${1e9 + (runs++ % 100) * 1e7}`],
  ]);
  const [, numbers = '', sample] = /RESULT ((?:\d+ ){5})(.*)/.exec(stdout) ?? [];
  const [calls = 0, duration = 0, median = 0, p99 = 0, bad] = numbers.split(' ').map(Number);
  if (bad !== 0 || calls === 0) throw new Error(`${bad} of ${calls} replies were wrong: ${sample ?? stdout}`);
  return { calls, rate: calls / (duration / 1e6), median: median / 1000, p99: p99 / 1000 };
}

/** For what wrk cannot send: keeps `width` calls in flight from this process. `call` rejects if its reply is wrong. */
export async function drive(width: number, seconds: number, call: (id: number) => Promise<unknown>): Promise<Timing> {
  const times: number[] = [];
  const start = performance.now();
  let id = 1e9 + (runs++ % 100) * 1e7;
  const worker = async (): Promise<void> => {
    for (let now = performance.now(); now - start < seconds * 1000; ) {
      await call(++id);
      const before = now;
      now = performance.now();
      times.push(now - before);
    }
  };
  await Promise.all(Array.from({ length: width }, worker));
  const rate = times.length / ((performance.now() - start) / 1000);
  const sorted = Float64Array.from(times).sort();
  const at = (share: number): number => sorted[Math.floor(share * (sorted.length - 1))] as number;
  return { calls: times.length, rate, median: at(0.5), p99: at(0.99) };
}
