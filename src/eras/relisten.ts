import { Cancel } from '../protocol/cancel.js';
import { Code, Failure } from '../protocol/errors.js';
import { errorCode, type Notification, newNotification, type Request, type Response } from '../protocol/message.js';
import { ACKNOWLEDGED } from '../protocol/methods.js';
import type { Call, Send } from '../protocol/service.js';
import { Backoff } from '../wire/backoff.js';
import { LIST_TOPICS, tagged, topicsOf } from '../wire/topics.js';
import type { Opener } from './opener.js';

/** Whether the server could not be had, or turned the subscription down for a reason that may pass. */
function mayRenew(outcome: Response | Failure): boolean {
  if (outcome instanceof Failure) return outcome.kind !== 'internal';
  return outcome.error !== undefined && errorCode(outcome) !== Code.methodNotFound;
}

/**
 * Serves a `subscriptions/listen`. When the server changes era, its client's calls go to another link, and it follows.
 * Once acknowledged, it outlasts a server that is down or not ready at that moment.
 */
export async function listenAcrossEras(request: Request, call: Call, opener: Opener, send: Send): Promise<Response> {
  const backoff = new Backoff();
  let acknowledged = false;
  const notify = (notification: Notification): void => {
    if (notification.method !== ACKNOWLEDGED || !acknowledged) call.peer.notify(notification);
    else {
      backoff.reset();
      // It is another server now, and its lists may be others too.
      const honored = topicsOf(notification.params);
      for (const topic of LIST_TOPICS)
        if (honored.has(topic)) call.peer.notify(tagged(newNotification(topic), request.id));
    }
    acknowledged = true;
  };
  for (;;) {
    const { changed } = opener;
    const cancel = new Cancel();
    const stop = cancel.fire.bind(cancel);
    call.cancel.on(stop);
    changed.on(stop);
    try {
      const outcome = await send(request, { ...call, cancel, peer: { notify } }).catch(Failure.from);
      if (cancel.reason) throw cancel.reason;
      if (acknowledged && mayRenew(outcome) && !opener.closed) await cancel.sleep(backoff.next());
      else if (outcome instanceof Failure) throw outcome;
      else return outcome;
    } catch (error) {
      if (call.cancel.reason || !changed.reason) throw error;
    } finally {
      call.cancel.off(stop);
      changed.off(stop);
    }
  }
}
