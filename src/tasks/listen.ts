/** `notifications/tasks`, for a `subscriptions/listen` that names tasks. */

import { Json } from '../json/json.js';
import { Cancel } from '../protocol/cancel.js';
import { Code } from '../protocol/errors.js';
import {
  errorCode,
  errorResponse,
  type Notification,
  newNotification,
  type Request,
  type Response,
  withParams,
} from '../protocol/message.js';
import { ACKNOWLEDGED } from '../protocol/methods.js';
import { type Call, NO_PEER, type Send } from '../protocol/service.js';
import { GET, hasEnded, pollInterval, STATUS, taskRequest } from '../protocol/tasks.js';
import { tagged } from '../wire/topics.js';
import type { Registry } from './registry.js';

const MAX_TASKS = 100;

export interface TaskListening {
  readonly registry: Registry;
  /** Answers `tasks/get`, wherever the task is. */
  readonly get: Send;
  /** Serves the rest of the filter. */
  readonly listen: Send;
}

/** Resolves when a task may have changed: at once if it runs here, and otherwise when it is time to poll. */
function nextLook(registry: Registry, id: string, task: Json, cancel: Cancel): Promise<void> {
  const watchers = registry.running.get(id)?.watchers;
  let wake = (): void => {};
  let timer: NodeJS.Timeout;
  const woken = new Promise<void>((resolve) => {
    wake = resolve;
    watchers?.add(wake);
    timer = setTimeout(wake, Math.max(200, pollInterval(task.get('pollIntervalMs'))));
  });
  return cancel.race(woken).finally(() => {
    watchers?.delete(wake);
    clearTimeout(timer);
  });
}

/** Sends each task's present state after the acknowledgment, and then each change. */
export async function listenToTasks(request: Request, call: Call, parts: TaskListening): Promise<Response> {
  const filter = request.params.get('notifications') as Json;
  const named = filter.get('taskIds') as Json;
  const ids = [...new Set(named.items.map((item) => item.string))];
  if (named.type !== 'array' || ids.includes(undefined) || ids.length > MAX_TASKS)
    return errorResponse(Code.invalidParams, `"taskIds" must be an array of at most ${MAX_TASKS} strings`);
  const cancel = new Cancel();
  call.cancel.on(cancel.fire.bind(cancel));
  const get = (taskId: string): Promise<Response> =>
    parts.get(taskRequest(GET, request, { taskId }), { ...call, peer: NO_PEER, cancel });
  const found = await Promise.all((ids as string[]).map(async (id) => ({ id, task: (await get(id)).result })));
  const known = found.flatMap(({ id, task }) => (task ? { id, task } : []));

  async function watch(id: string, first: Json): Promise<void> {
    for (let task = first, last = ''; ; ) {
      const state = task.without(['resultType']);
      const { bytes } = state.without(['pollIntervalMs']);
      if (bytes !== last) call.peer.notify(tagged(newNotification(STATUS, state), request.id));
      if (hasEnded(task)) return;
      last = bytes;
      await nextLook(parts.registry, id, task, cancel);
      const response = await get(id).catch(() => undefined);
      if (response && errorCode(response) === Code.invalidParams) return;
      task = response?.result ?? task;
    }
  }

  function acknowledge(given: Notification): void {
    const honored = (given.params.get('notifications') ?? Json.EMPTY).with(
      'taskIds',
      known.map(({ id }) => id),
    );
    call.peer.notify(withParams(given, given.params.with('notifications', honored)));
    for (const { id, task } of known) watch(id, task).catch(() => {});
  }

  const rest = filter.without(['taskIds']);
  try {
    if (rest.members.length === 0) {
      acknowledge(tagged(newNotification(ACKNOWLEDGED), request.id));
      return await cancel.race(new Promise<never>(() => {}));
    }
    const notify = (sent: Notification): void =>
      sent.method === ACKNOWLEDGED ? acknowledge(sent) : call.peer.notify(sent);
    return await parts.listen(withParams(request, request.params.with('notifications', rest)), {
      ...call,
      peer: { notify },
    });
  } finally {
    cancel.fire('The subscription has ended');
  }
}
