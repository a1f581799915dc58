import { Cancel } from '../protocol/cancel.js';
import { type Notification, newNotification, type Request, type Response } from '../protocol/message.js';
import { ACKNOWLEDGED } from '../protocol/methods.js';
import type { Call, Send } from '../protocol/service.js';
import type { Opener } from './opener.js';
import { LIST_TOPICS, tagged, topicsOf } from './topics.js';

/** Serves a `subscriptions/listen`. When the server changes era, its client's calls go to another link, and it follows. */
export async function listenAcrossEras(request: Request, call: Call, opener: Opener, send: Send): Promise<Response> {
  let acknowledged = false;
  const notify = (notification: Notification): void => {
    if (notification.method !== ACKNOWLEDGED || !acknowledged) call.peer.notify(notification);
    else {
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
      return await send(request, { ...call, cancel, peer: { notify } });
    } catch (error) {
      if (call.cancel.reason || !changed.reason) throw error;
    } finally {
      call.cancel.off(stop);
      changed.off(stop);
    }
  }
}
