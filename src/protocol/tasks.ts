/** The shapes of the extension `io.modelcontextprotocol/tasks`. */
import { Json } from '../json/json.js';
import { Code } from './errors.js';
import { errorResponse, newRequest, type Request, type Response } from './message.js';
import { capabilitiesOf, metaOf, PROGRESS_TOKEN } from './meta.js';
import { TASKS_EXTENSION } from './methods.js';

export const GET = 'tasks/get';
export const UPDATE = 'tasks/update';
export const CANCEL = 'tasks/cancel';
export const STATUS = 'notifications/tasks';

/** In a task's `_meta`: its last progress, whose numbers `statusMessage` cannot carry. */
export const LAST_PROGRESS = 'mcp-ferry/progress';
/** In the `_meta` of `server/discover`: a legacy session here resumes after a cut, and loses nothing to translation. */
export const PREFERS_SESSIONS = 'mcp-ferry/prefersSessions';
/** In a listen's `_meta`: it is held for a listener on another replica. */
export const RELAYED = 'mcp-ferry/relayed';

export function hasTasks(capabilities: Json | undefined): boolean {
  return capabilities?.get('extensions')?.get(TASKS_EXTENSION) !== undefined;
}

export function withTasks(capabilities: Json): Json {
  const extensions = capabilities.get('extensions') ?? Json.EMPTY;
  return capabilities.with('extensions', extensions.with(TASKS_EXTENSION, Json.EMPTY));
}

export function declaresTasks(request: Request): boolean {
  return hasTasks(capabilitiesOf(request));
}

export function isTask(response: Response): response is Response & { readonly result: Json } {
  return response.result?.get('resultType')?.string === 'task';
}

export function hasEnded(task: Json): boolean {
  const status = task.get('status')?.string;
  return status === 'completed' || status === 'failed' || status === 'cancelled';
}

/** A request about a task, from the client that sent `origin`. */
export function taskRequest(method: string, origin: Request, params: Readonly<Record<string, unknown>>): Request {
  return newRequest(method, Json.object({ ...params, _meta: metaOf(origin.params).without([PROGRESS_TOKEN]) }));
}

export function missingExtension(): Response {
  return errorResponse(Code.missingCapability, `Missing required client capability: ${TASKS_EXTENSION}`, {
    requiredCapabilities: { extensions: { [TASKS_EXTENSION]: {} } },
  });
}

/** The same for a task that has expired, never was, or is someone else's. */
export function unknownTask(): Response {
  return errorResponse(Code.invalidParams, 'Task not found; it may have expired');
}

/** The wait before the next poll: what the task suggests, within reason. */
export function pollInterval(suggested: Json | undefined): number {
  return Math.min(Math.max(suggested?.number ?? 1000, 50), 60_000);
}
