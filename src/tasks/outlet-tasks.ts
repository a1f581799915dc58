import { Json } from '../json/json.js';
import { Code } from '../protocol/errors.js';
import type { Log } from '../protocol/log.js';
import { errorResponse, type Request, type Response, withParams, withResult } from '../protocol/message.js';
import { withMeta, withoutMeta } from '../protocol/meta.js';
import { LISTEN } from '../protocol/methods.js';
import { type Call, type Context, type Middleware, type Send, wrap } from '../protocol/service.js';
import {
  CANCEL,
  declaresTasks,
  GET,
  hasTasks,
  isTask,
  missingExtension,
  PREFERS_SESSIONS,
  UPDATE,
  withTasks,
} from '../protocol/tasks.js';
import type { TaskStore } from '../stores/task-store.js';
import { Ticker } from '../wire/ticker.js';
import type { Registry } from './registry.js';
import { type Promoter, SLOW_CALL, SlowCall, type WatchedCall } from './slow-call.js';

export interface TaskSettings {
  /** The age at which a call becomes a task; Infinity for never. */
  readonly after: number;
  readonly ttl: number;
  /** Whether a legacy host behind `connect` should keep its session, and so do without tasks. */
  readonly prefersSessions: boolean;
  /** Called when the first task is made or asked for. `onLoss` is for a store that may have lost what it held. */
  openStore(onLoss: () => void): Promise<TaskStore>;
  /** Sends a request about a task to the replica that has it, or else `here`. */
  route(request: Request, call: Call, here: Send): Promise<Response>;
}

/**
 * The server's side of tasks, as two layers around an outlet's middleware. The middleware thus sees a slow call to its
 * real end, and sees `tasks/get` like any request. Nothing is loaded or stored until a task is made or asked for.
 */
export class OutletTasks implements Promoter {
  readonly after: number;
  readonly ticker: Ticker<SlowCall>;
  readonly log: Log;
  private promotes: boolean;
  private closing: Promise<void> | undefined = undefined;
  private upstream!: Send;
  private opening: Promise<Registry> | undefined = undefined;
  private opened: Registry | undefined = undefined;

  constructor(
    private readonly settings: TaskSettings,
    private readonly context: Context,
  ) {
    this.after = settings.after;
    this.ticker = new Ticker(Math.min(250, Math.max(5, settings.after / 10)));
    this.log = context.log;
    this.promotes = settings.after < Infinity;
  }

  /** Whether a call is still running as a task. */
  get busy(): boolean {
    return this.opened?.busy ?? false;
  }

  /** Turns slow calls into tasks. */
  readonly outer: Middleware = (next) => {
    const send: Send = next.request.bind(next);
    return wrap(next, {
      request: (request, call) =>
        request.method === 'tools/call' && !call.session && this.promotes && declaresTasks(request)
          ? new SlowCall(this, request, call, send).response
          : send(request, call),
      close: async () => {
        await this.close();
        await next.close();
      },
    });
  };

  /** Answers the extension's methods. */
  readonly inner: Middleware = (next) => {
    this.upstream = next.request.bind(next);
    return wrap(next, {
      request: (request, call) => (call.session ? this.upstream(request, call) : this.serve(request, call)),
    });
  };

  registry(): Promise<Registry> {
    this.opening ??= this.open().catch((error) => {
      this.opening = undefined;
      throw error;
    });
    return this.opening;
  }

  /** Fails the tasks that still run. It may be called again. */
  async close(): Promise<void> {
    this.promotes = false;
    for (const call of this.ticker.targets()) call.stayPut();
    this.closing ??= this.opening?.then((registry) => registry.close()).catch(() => {});
    await this.closing;
  }

  private async open(): Promise<Registry> {
    const { Registry } = await import('./registry.js');
    const store = await this.settings.openStore(() => this.opened?.restore());
    this.opened = new Registry(store, this.settings.ttl, this.context, this.upstream);
    return this.opened;
  }

  private serve(request: Request, call: WatchedCall): Promise<Response> {
    switch (request.method) {
      case 'tools/call':
        return this.call(request, call);
      case GET:
      case UPDATE:
      case CANCEL:
        if (!declaresTasks(request)) return Promise.resolve(missingExtension());
        return this.registry().then((registry) => registry.request(request, call));
      // A legacy server would answer these with the tasks of everyone who shares it.
      case 'tasks/list':
      case 'tasks/result':
        return Promise.resolve(errorResponse(Code.methodNotFound, `Method not found: ${request.method}`));
      case 'server/discover':
        return this.upstream(request, call).then((response) => this.advertise(response));
      case LISTEN:
        return request.params.get('notifications')?.get('taskIds')
          ? this.listen(request, call)
          : this.upstream(request, call);
      default:
        return this.upstream(request, call);
    }
  }

  private call(given: Request, call: WatchedCall): Promise<Response> {
    const slow = call[SLOW_CALL];
    if (slow) slow.admitted = true;
    // The `task` of 2025-11-25 means nothing in this revision, yet a legacy server would act on it.
    const request = given.params.get('task') ? withParams(given, given.params.without(['task'])) : given;
    const answer = this.upstream(request, call);
    if (this.context.local || !(slow ?? declaresTasks(request))) return answer;
    return answer.then((response) =>
      isTask(response) ? this.registry().then((registry) => registry.bind(response, request, call)) : response,
    );
  }

  private advertise(response: Response): Response {
    const capabilities = response.result?.get('capabilities') ?? Json.EMPTY;
    if (!response.result || !capabilities.get('tools') || this.after === Infinity) return response;
    // A local outlet ends with its client, so the server's own tasks are the sturdier.
    if (this.context.local && hasTasks(capabilities)) this.promotes = false;
    const result = response.result.with('capabilities', withTasks(capabilities));
    if (!this.settings.prefersSessions) return withResult(response, withoutMeta(result, [PREFERS_SESSIONS]));
    return hasTasks(capabilities) ? response : withResult(response, withMeta(result, PREFERS_SESSIONS, true));
  }

  private async listen(request: Request, call: Call): Promise<Response> {
    if (!declaresTasks(request)) return missingExtension();
    const [registry, { listenToTasks }] = await Promise.all([this.registry(), import('./listen.js')]);
    const get: Send = (...sent) => this.settings.route(...sent, registry.request.bind(registry));
    return listenToTasks(request, call, { registry, get, listen: this.upstream });
  }
}
