import type { Cancel } from '../protocol/cancel.js';
import { Failure } from '../protocol/errors.js';
import { errorCode, errorMessage, type Response } from '../protocol/message.js';
import { Backoff } from '../wire/backoff.js';

/** How long a task is held on to while its server cannot be reached. */
const OUTAGE = 300_000;

/** What may pass by itself, whether it is thrown here or comes as the error of another mcp-ferry. */
const PASSING = (['unavailable', 'overloaded', 'timeout', 'rate-limited'] as const).map(
  (kind) => new Failure(kind, '').code,
);

/** Whether a second try could do better. If the request is not `repeatable`, the first must not have run. */
function mayPass(outcome: Response | Failure, repeatable: boolean): boolean {
  const thrown = outcome instanceof Failure;
  if (!PASSING.includes((thrown ? outcome.code : errorCode(outcome)) ?? 0)) return false;
  return repeatable || (thrown ? outcome.mayHaveRun : outcome.error?.get('data')?.get('mayHaveRun')?.value) === false;
}

/** Tries a request of a task again and again through an outage. Rejects with a Failure. */
export async function patiently(send: () => Promise<Response>, repeatable: boolean, cancel: Cancel): Promise<Response> {
  const backoff = new Backoff(2000);
  const deadline = performance.now() + OUTAGE;
  for (;;) {
    const outcome = await send().catch(Failure.from);
    if (cancel.reason) throw cancel.reason;
    if (mayPass(outcome, repeatable) && performance.now() < deadline) await cancel.sleep(backoff.next());
    else if (outcome instanceof Failure || mayPass(outcome, repeatable)) {
      const reason = outcome instanceof Failure ? outcome.message : errorMessage(outcome);
      throw new Failure('unavailable', `The call's task could not be followed: ${reason}`, { mayHaveRun: true });
    } else return outcome;
  }
}
