/** A renewal in a process of its own. A host kills a server that is slow to start, and a person is often slower. */
import { fork } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { Failure, type FailureKind } from '../protocol/errors.js';
import type { Level, Log } from '../protocol/log.js';
import type { Job, Renewed } from './renew.js';

export type Report =
  | { readonly level: Level; readonly message: string }
  | { readonly renewed: Renewed }
  | { readonly kind: FailureKind; readonly message: string; readonly status: number; readonly cause: unknown };

/** As `renew`, but `stop` only ends our wait: the process goes on until it is done or its time is up. */
export function renewDetached(job: Job, log: Log, stop: AbortSignal): Promise<Renewed> {
  return new Promise((resolve, reject) => {
    stop.throwIfAborted();
    // By way of the parent folder, so that the command's bundle finds it too.
    const child = fork(fileURLToPath(new URL('../auth/detached-main.js', import.meta.url)), {
      detached: true,
      execArgv: [],
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
      ...{ windowsHide: true },
    });
    const leave = (cause?: unknown): void => {
      stop.removeEventListener('abort', leave);
      if (child.connected) child.disconnect();
      reject(stop.reason ?? new Failure('unavailable', 'The login process ended early', { cause }));
    };
    stop.addEventListener('abort', leave);
    child.on('error', leave).on('disconnect', leave).unref();
    child.on('message', (report: Report) => {
      if ('level' in report) log[report.level](report.message);
      else if ('renewed' in report) resolve(report.renewed);
      else reject(new Failure(report.kind, report.message, report));
    });
    child.send(job);
  });
}
