import { Json } from '../json/json.js';
import { type Notification, newNotification, type Request } from '../protocol/message.js';
import { metaOf, PROGRESS_TOKEN } from '../protocol/meta.js';
import { PROGRESS } from '../protocol/methods.js';
import type { Peer } from '../protocol/service.js';
import { LAST_PROGRESS } from '../protocol/tasks.js';

/** A call's peer that also reports the status of the call's task as progress, whose value must always rise. */
export class ProgressRelay implements Peer {
  readonly request: Peer['request'];
  private value = 0;
  private message: string | undefined = undefined;
  /** Whether the server gives numbers of its own, which a count of ours would run into. */
  private numbered = false;

  constructor(
    private readonly origin: Request,
    private readonly peer: Peer,
  ) {
    this.request = peer.request?.bind(peer);
  }

  notify(notification: Notification): void {
    if (notification.method === PROGRESS) {
      this.numbered = true;
      this.value = notification.params.get('progress')?.number ?? this.value;
    }
    this.peer.notify(notification);
  }

  /** Sends what is new in a task. */
  report(task: Json): void {
    const token = metaOf(this.origin.params).get(PROGRESS_TOKEN);
    if (!token) return;
    const given = metaOf(task).get(LAST_PROGRESS);
    const message = task.get('statusMessage')?.string;
    if (given) {
      if (!this.numbered || (given.get('progress')?.number ?? 0) > this.value)
        this.notify(newNotification(PROGRESS, given.with(PROGRESS_TOKEN, token)));
    } else if (!this.numbered && message !== undefined && message !== this.message) {
      this.message = message;
      const params = Json.object({ [PROGRESS_TOKEN]: token, progress: ++this.value, message });
      this.peer.notify(newNotification(PROGRESS, params));
    }
  }
}
