import { hash } from 'node:crypto';
import { type Notification, newNotification, type Request, type Response } from '../protocol/message.js';
import { LISTS } from '../protocol/methods.js';

type List = (typeof LISTS)[number];

function digest(list: List, { result }: Response): string {
  return hash('sha1', result?.get(list.name)?.bytes ?? '');
}

/** A restarted server does not say that its lists have changed. This remembers what clients saw, to tell them. */
export class ListWatch {
  private readonly seen = new Map<List, string>();

  /** Gives `answer` back, after noting it if it is the first page of a list. */
  note(request: Request, answer: Promise<Response>): Promise<Response> {
    const list = request.method.endsWith('s/list') && LISTS.find(({ method }) => method === request.method);
    if (!list || request.params.get('cursor')) return answer;
    return answer.then((response) => {
      if (response.result) this.seen.set(list, digest(list, response));
      return response;
    });
  }

  /** Lists again, and announces each list that differs. */
  recheck(ask: (method: string) => Promise<Response>, announce: (changed: Notification) => void): void {
    for (const [list, before] of this.seen) {
      ask(list.method).then(
        (response) => {
          if (digest(list, response) === before || this.seen.get(list) !== before) return;
          this.seen.delete(list);
          announce(newNotification(list.changed));
        },
        // The link was lost again, and the next one is checked in turn.
        () => {},
      );
    }
  }
}
