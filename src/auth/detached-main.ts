/** The program that `renewDetached` starts. */
import { describe, Failure } from '../protocol/errors.js';
import { byLevel } from '../protocol/log.js';
import type { Report } from './detached.js';
import type { Job } from './renew.js';

/** Whoever asked may have gone. The result is then found in the store. */
function report(message: Report): Promise<unknown> {
  return new Promise((resolve) => process.send?.(message, undefined, undefined, resolve));
}

process.once('message', async (job: Job) => {
  const log = byLevel((level) => (message) => void report({ level, message }));
  try {
    const { renew } = await import('./renew.js');
    await report({ renewed: await renew(job, log) });
  } catch (error) {
    const { kind, message, status, cause } = Failure.from(error);
    await report({ kind, message, status, cause: cause === undefined ? undefined : describe(cause) });
  }
  process.exit();
});
