import { appendFileSync, openSync } from 'node:fs';
import { leavesOf } from '../../config/target.js';
import { isSecretName } from '../../probe/redact.js';
import { type Paint, painter } from '../../probe/render.js';
import { type TraceRecord, tracer } from '../../probe/tracer.js';
import { describe, UsageError } from '../../protocol/errors.js';
import { type Log, printable } from '../../protocol/log.js';
import type { ConfigFlags } from '../load-config.js';
import type { Plan } from '../plan.js';
import { hasColour } from './terminal.js';

export interface TraceFlags extends ConfigFlags {
  trace?: boolean;
  traceFile?: string;
  traceBodies?: boolean;
}

type Write = (record: TraceRecord) => void;

/** Lines are dropped while this much waits for a reader that has stopped. */
const MAX_BACKLOG = 2 ** 24;

/** Clients are on the left and servers on the right, so an arrow shows where a message is going. */
function line(record: TraceRecord, paint: Paint): string {
  const { side, direction, wire, id, method, name, outcome, ms, bytes, cause, translated = [], body } = record;
  const arrow = (side === 'client') === (direction === 'in') ? '->' : '<-';
  const route = side === 'client' ? `client ${wire} ${arrow} ferry` : `         ferry ${arrow} server ${wire}`;
  const notes = [...(cause ? [`for client ${cause.wire} #${cause.id}`] : []), ...translated];
  return [
    paint('dim', `${new Date(record.time).toTimeString().slice(0, 8)}${record.time.slice(19, 23)}`),
    (side === 'client' ? route : `   ${route}`).padEnd(29),
    id !== undefined && printable(`#${id}`),
    method && paint('bold', name === undefined ? method : `${method} ${name}`),
    outcome && paint(outcome.includes('error') ? 'red' : 'green', outcome),
    paint('dim', ms === undefined ? `${bytes} B` : `${bytes} B, ${ms} ms`),
    notes.length > 0 && paint('yellow', `[${notes.join(', ')}]`),
    body && printable(body),
  ]
    .filter(Boolean)
    .join(' ');
}

function toStderr(): Write {
  const paint = painter(hasColour(process.stderr));
  return (record) => {
    if (process.stderr.writableLength <= MAX_BACKLOG) process.stderr.write(`${line(record, paint)}\n`);
  };
}

/** Each line is written at once, so that the file is whole when the process is killed. */
function toFile(path: string, log: Log): Write {
  let file: number | undefined;
  try {
    file = openSync(path, 'a', 0o600);
  } catch (error) {
    throw new UsageError(`--trace-file: cannot write ${path} (${(error as NodeJS.ErrnoException).code})`);
  }
  return ({ body, ...rest }) => {
    const head = JSON.stringify(rest);
    try {
      if (file !== undefined)
        appendFileSync(file, `${printable(body ? `${head.slice(0, -1)},"body":${body}}` : head)}\n`);
    } catch (error) {
      file = undefined;
      log.error(`The trace has stopped: ${describe(error)}`);
    }
  };
}

/** The credentials that we hold, in case a server echoes one. */
async function secretsOf({ config, prefer }: TraceFlags, { target }: Plan): Promise<string[]> {
  const entries = config ? (await import('../../config/load.js')).loadConfig(config, { prefer }).entries : [];
  const leaves = entries.flatMap((entry) => ('target' in entry ? leavesOf('', entry.target) : []));
  const holders: { env?: NodeJS.ProcessEnv; headers?: Plan['target']['headers'] }[] = [
    { env: process.env, headers: target.headers },
    ...leaves.map(([, leaf]) => leaf),
  ];
  return holders.flatMap(({ env = {}, headers = {} }) => [
    ...Object.entries(env).flatMap(([name, value]) => (value && isSecretName(name) ? value : [])),
    ...Object.values(headers).map((value) => value.replace(/^(?:Bearer|Basic) +/i, '')),
  ]);
}

export async function startTrace(flags: TraceFlags, plan: Plan): Promise<void> {
  const { trace, traceFile, traceBodies } = flags;
  const writers = traceFile === undefined ? [] : [toFile(traceFile, plan.outlet.log)];
  if (trace || writers.length === 0) writers.push(toStderr());
  const write: Write = (record) => {
    for (const writer of writers) writer(record);
  };
  const tracing = tracer(write, { bodies: traceBodies, secrets: traceBodies ? await secretsOf(flags, plan) : [] });
  plan.outlet.trace = tracing.trace;
  plan.outlet.middleware.unshift(...tracing.middleware);
}
