/** Task ids say which server made them, so that nothing has to be remembered. */
import { Json } from '../../json/json.js';
import { type Notification, type Request, type Response, withParams, withResult } from '../../protocol/message.js';
import { metaOf, withMeta } from '../../protocol/meta.js';
import type { Owned } from '../../protocol/server-names.js';
import type { Peer } from '../../protocol/service.js';

/** 2025-11-25 only. */
const RELATED = 'io.modelcontextprotocol/related-task';

type Rename = (id: string) => string;

/** The name goes last, since replicas route by the front of an id. */
export function tag(id: string, server: string): string {
  return `${id}~${server}`;
}

export function untag(id: string | undefined): Owned | undefined {
  const at = id?.lastIndexOf('~') ?? -1;
  return id === undefined || at < 0 ? undefined : { server: id.slice(at + 1), name: id.slice(0, at) };
}

function renamed(holder: Json, rename: Rename): Json {
  const id = holder.get('taskId')?.string;
  return id === undefined ? holder : holder.with('taskId', rename(id));
}

function related(body: Json, rename: Rename): Json {
  const task = metaOf(body).get(RELATED);
  return task ? withMeta(body, RELATED, renamed(task, rename)) : body;
}

function stripping(server: string): Rename {
  return (id) => (untag(id)?.server === server ? id.slice(0, -server.length - 1) : id);
}

export function taggedTask(task: Json, server: string): Json {
  return renamed(task, (id) => tag(id, server));
}

/** A `tasks/*` request as the server that made the task knows it. */
export function untagged(request: Request, server: string): Request {
  return withParams(request, related(renamed(request.params, stripping(server)), stripping(server)));
}

export function taggedResponse(request: Request, response: Response, server: string): Response {
  const given = response.result;
  if (!given) return response;
  const aboutTask = given.get('resultType')?.string === 'task' || request.method.startsWith('tasks/');
  const made = request.params.get('task') && given.get('task');
  let result = related(aboutTask ? taggedTask(given, server) : given, (id) => tag(id, server));
  if (made) result = result.with('task', taggedTask(made, server));
  return result === given ? response : withResult(response, result);
}

export function taggedNotification(notification: Notification, server: string): Notification {
  const { method, params } = notification;
  const ids = params.get('notifications')?.get('taskIds')?.items;
  if (ids) {
    const tagged = Json.of(ids.map((id) => tag(id.string ?? '', server)));
    return withParams(notification, params.with('notifications', params.get('notifications')?.with('taskIds', tagged)));
  }
  const own = method.startsWith('notifications/tasks') ? taggedTask(params, server) : params;
  return withParams(
    notification,
    related(own, (id) => tag(id, server)),
  );
}

/** The way back from one server to a legacy client. */
export function taggingPeer(peer: Peer, server: string): Peer {
  const send = peer.request?.bind(peer);
  return {
    notify: (notification) => peer.notify(taggedNotification(notification, server)),
    request:
      send &&
      (async (ask, cancel) => {
        const response = await send(
          withParams(
            ask,
            related(ask.params, (id) => tag(id, server)),
          ),
          cancel,
        );
        return response.result ? withResult(response, related(response.result, stripping(server))) : response;
      }),
  };
}

/** A listen filter with only the tasks that one server made. */
export function tasksOf(filter: Json, server: string): Json {
  const ids = (filter.get('taskIds')?.items ?? []).map((id) => untag(id.string));
  const own = ids.flatMap((id) => (id?.server === server ? id.name : []));
  return filter.with('taskIds', own.length > 0 ? own : undefined);
}
