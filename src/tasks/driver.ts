/** The client's side: drives a server's tasks for clients that have never heard of them. */
import { Json } from '../json/json.js';
import { settles } from '../protocol/cancel.js';
import { Code } from '../protocol/errors.js';
import type { Connector } from '../protocol/link.js';
import { errorCode, errorResponse, type Request, type Response, withParams, withResult } from '../protocol/message.js';
import { CAPABILITIES, capabilitiesOf, metaOf, withMeta } from '../protocol/meta.js';
import { LISTEN } from '../protocol/methods.js';
import { type Call, type Context, type Service, wrap } from '../protocol/service.js';
import { declaresTasks, hasTasks, isTask, PREFERS_SESSIONS, RELAYED, withTasks } from '../protocol/tasks.js';
import { ProgressRelay } from '../wire/task-progress.js';
import { Follower } from './follower.js';

/** Starts the `requestState` with which a modern client comes back to a task that asked. */
const RESUME = 'mcp-ferry-task:';
/** How long closing waits for cancellations to reach the server. */
const FAREWELL = 2000;

/** Whether a legacy host is better off with tasks than with a session of its own, given `server/discover`. */
export function prefersTasks(discovered: Json): boolean {
  return hasTasks(discovered.get('capabilities')) && !metaOf(discovered).get(PREFERS_SESSIONS);
}

function declaring(request: Request): Request {
  return withParams(request, withMeta(request.params, CAPABILITIES, withTasks(capabilitiesOf(request))));
}

function wantsTasks(response: Response): boolean {
  return (
    errorCode(response) === Code.missingCapability && hasTasks(response.error?.get('data')?.get('requiredCapabilities'))
  );
}

/** The task's id and the keys of the asks that were answered, if `requestState` is ours. */
function resumed(request: Request): Json[] | undefined {
  const state = request.params.get('requestState')?.string;
  if (!state?.startsWith(RESUME)) return undefined;
  try {
    return Json.of(JSON.parse(state.slice(RESUME.length))).items;
  } catch {
    return undefined;
  }
}

/**
 * Wraps the modern requests to one server. The one client of a local outlet gets tasks for their sturdiness, unless
 * the server is in this process. Then, like a legacy client of any outlet, it gets them only where a tool insists.
 */
export function driveTasks(next: Service, { local }: Context, kind: Connector['kind']): Service {
  const cancelling = new Set<Promise<void>>();

  async function follow(
    request: Request,
    call: Call & { peer: ProgressRelay },
    from: Json | Json[],
  ): Promise<Response> {
    const [taskId, ...answered] = Array.isArray(from) ? from : [from.get('taskId')];
    const follower = new Follower(taskId, request, call, next.request.bind(next));
    try {
      if (!Array.isArray(from)) return withState(await follower.follow(from), follower);
      for (const key of answered) follower.asked.add(key?.string ?? '');
      await follower.answer(request.params.get('inputResponses') ?? Json.EMPTY, call.cancel);
      return withState(await follower.follow(), follower);
    } catch (error) {
      const told: Promise<void> = follower.abandon().finally(() => cancelling.delete(told));
      cancelling.add(told);
      throw error;
    }
  }

  function drive(given: Request, call: Call): Promise<Response> {
    const request = declaring(given);
    const relayed = { ...call, peer: new ProgressRelay(request, call.peer) };
    const state = local ? resumed(request) : undefined;
    if (state) return follow(request, relayed, state);
    return next
      .request(request, relayed)
      .then((first) => (isTask(first) ? follow(request, relayed, first.result) : first));
  }

  return wrap(next, {
    request(request, call) {
      const { method } = request;
      const legacy = call.peer.request !== undefined;
      if (method === 'tools/call') {
        if (!local && !legacy) return next.request(request, call);
        if (declaresTasks(request)) return legacy ? drive(request, call) : next.request(request, call);
        if (local && (kind !== 'embedded' || resumed(request))) return drive(request, call);
        return next.request(request, call).then((first) => (wantsTasks(first) ? drive(request, call) : first));
      }
      // A legacy client is never given a task's id, so it could only be asking for someone else's.
      if (legacy && method.startsWith('tasks/'))
        return Promise.resolve(errorResponse(Code.methodNotFound, `Method not found: ${method}`));
      // Each replica hears a remote server's changes for itself.
      if (method === LISTEN && kind === 'remote' && metaOf(request.params).get(RELAYED))
        return next.request(withParams(request, request.params.with('notifications', Json.EMPTY)), call);
      return next.request(request, call);
    },
    async close() {
      if (cancelling.size > 0) await settles(Promise.all(cancelling), FAREWELL);
      await next.close();
    },
  });
}

function withState(response: Response, { taskId, asked }: Follower): Response {
  if (response.result?.get('resultType')?.string !== 'input_required') return response;
  return withResult(response, response.result.with('requestState', RESUME + JSON.stringify([taskId, ...asked])));
}
