import { Json } from '../json/json.js';
import { Cancel, within } from '../protocol/cancel.js';
import { Failure } from '../protocol/errors.js';
import type { Link } from '../protocol/link.js';
import {
  type Notification,
  newRequest,
  type Request,
  type Response,
  withParams,
  withResult,
} from '../protocol/message.js';
import { metaOf, PROGRESS_TOKEN, withoutMeta } from '../protocol/meta.js';
import { type Call, ownCall, type Peer } from '../protocol/service.js';
import { CANCEL, GET, hasEnded, pollInterval } from '../protocol/tasks.js';
import { allPages } from '../wire/pages.js';
import { ProgressRelay } from '../wire/task-progress.js';

const RELATED_TASK = 'io.modelcontextprotocol/related-task';
/** How long the server is asked to keep a task. Some count from its start, and drop it even while it runs. */
const TTL = 86_400_000;
/** How long the list of tools is trusted: briefly for a name that it lacks, and longer for one that it has. */
const AGE = { unknown: 1000, known: 60_000 };
const OWN_TIME = 60_000;

function requiresTask(tool: Json): boolean {
  return tool.get('execution')?.get('taskSupport')?.string === 'required';
}

/** `link` itself, unless the server's `initialize` result says that its tools may be called as 2025-11-25 tasks. */
export function hidingLegacyTasks(link: Link, greeting: Json): Link {
  const callable = greeting.get('capabilities')?.get('tasks')?.get('requests')?.get('tools')?.get('call');
  return callable ? new LegacyTasks(link) : link;
}

/** A legacy link on which tools that require a 2025-11-25 task are called like any other. */
class LegacyTasks implements Link {
  readonly closed: Cancel;
  /** Whether each tool requires a task. */
  private tools = new Map<string | undefined, boolean>();
  private listedAt = -Infinity;
  private listing: Promise<void> | undefined = undefined;

  constructor(private readonly link: Link) {
    this.closed = link.closed;
  }

  get peer(): Peer {
    return this.link.peer;
  }

  set peer(peer: Peer) {
    this.link.peer = peer;
  }

  request(request: Request, call: Call): Promise<Response> {
    if (request.method === 'tools/list') return this.link.request(request, call).then((list) => this.plain(list));
    if (request.method !== 'tools/call') return this.link.request(request, call);
    const name = request.params.get('name')?.string;
    const send = (): Promise<Response> =>
      this.tools.get(name) ? this.asTask(request, call) : this.link.request(request, call);
    const fresh = performance.now() - this.listedAt < (this.tools.has(name) ? AGE.known : AGE.unknown);
    if (fresh) return send();
    this.listing ??= this.list(call);
    return this.tools.has(name) ? send() : call.cancel.race(this.listing).then(send);
  }

  notify(notification: Notification): void {
    this.link.notify(notification);
  }

  close(): Promise<void> {
    return this.link.close();
  }

  private own(method: string, params: Json, { principal }: Call): Promise<Response> {
    return within(OWN_TIME, `The server did not answer ${method}`, (cancel) =>
      this.link.request(newRequest(method, params), ownCall(principal, cancel, this.peer.unattributed)),
    );
  }

  /** If the list cannot be had, the call is sent as it is, and says what is wrong. */
  private async list(call: Call): Promise<void> {
    const tools = await allPages('tools', (params) => this.own('tools/list', params, call)).catch(() => undefined);
    if (tools)
      this.tools = new Map(tools.map((tool) => [structuredClone(tool.get('name')?.string), requiresTask(tool)]));
    this.listedAt = performance.now();
    this.listing = undefined;
  }

  /** A client that read `execution` would refuse to call such a tool. */
  private plain(list: Response): Response {
    const tools = list.result?.get('tools')?.items ?? [];
    if (!list.result || !tools.some(requiresTask)) return list;
    const plain = tools.map((tool) => (requiresTask(tool) ? tool.without(['execution']) : tool));
    return withResult(list, list.result.with('tools', Json.array(plain)));
  }

  private async asTask(request: Request, call: Call): Promise<Response> {
    const peer = new ProgressRelay(request, call.peer);
    const ended = new Cancel();
    // A task's progress comes after its call was answered, and so goes to the call's session.
    const session = { id: '', principal: call.principal, peer, closed: ended, asking: () => false };
    const augmented = withParams(request, request.params.with('task', { ttl: TTL }));
    const created = await this.link.request(augmented, { ...call, peer, session });
    const task = created.result?.get('task');
    if (!task) return created;
    const params = Json.object({ taskId: task.get('taskId') });
    if (metaOf(request.params).get(PROGRESS_TOKEN)) this.watch(task, peer, call, ended).catch(() => {});
    try {
      const response = await this.link.request(newRequest('tasks/result', params), { ...call, peer });
      return response.result ? withResult(response, withoutMeta(response.result, [RELATED_TASK])) : response;
    } catch (error) {
      this.own(CANCEL, params, call).catch(() => {});
      // Whatever kept the result from us, the call itself was delivered.
      throw mayHaveRun(error);
    } finally {
      ended.fire();
    }
  }

  private async watch(first: Json, peer: ProgressRelay, call: Call, ended: Cancel): Promise<void> {
    const params = Json.object({ taskId: first.get('taskId') });
    for (let task: Json | undefined = first; task && !hasEnded(task) && !ended.reason; ) {
      peer.report(task);
      await ended.sleep(pollInterval(task.get('pollInterval')));
      task = (await this.own(GET, params, call)).result;
    }
  }
}

function mayHaveRun(error: unknown): Failure {
  const failure = Failure.from(error);
  return failure.mayHaveRun ? failure : new Failure(failure.kind, failure.message, { mayHaveRun: true });
}
