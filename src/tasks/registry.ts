import { hash, randomUUID } from 'node:crypto';
import { answerRounds } from '../eras/input-rounds.js';
import { Json } from '../json/json.js';
import type { Cancel } from '../protocol/cancel.js';
import { Code, describe, Failure } from '../protocol/errors.js';
import type { Log } from '../protocol/log.js';
import {
  errorCode,
  errorResponse,
  type Request,
  type Response,
  resultResponse,
  withParams,
  withResult,
} from '../protocol/message.js';
import type { Call, Context, Send } from '../protocol/service.js';
import { CANCEL, GET, isTask, taskRequest, UPDATE, unknownTask } from '../protocol/tasks.js';
import type { TaskRecord, TaskStore } from '../stores/task-store.js';
import { ProgressRelay } from '../wire/task-progress.js';
import { Follower } from './follower.js';
import { patiently } from './patience.js';
import { failedWith, type Keeper, RunningTask } from './running-task.js';

/** Past these, a slow call stays on its connection. */
const MAX_RUNNING = 10_000;
const MAX_PER_PRINCIPAL = 2000;
/** The most bytes of outcomes that wait in memory for a store that is full or down. */
const MAX_HELD = 256 * 2 ** 20;

const TASK_ID = /^[\da-f]{12}\.[\da-f-]{36}$/;
const ACKNOWLEDGMENT = resultResponse({ resultType: 'complete' });

/** The tasks of one outlet: those that it runs, those that its server made, and those that the store remembers. */
export class Registry implements Keeper {
  readonly log: Log;
  readonly running = new Map<string, RunningTask>();
  private readonly counts = new Map<string, number>();
  private readonly charged = new Map<RunningTask, { principal: string; held: number }>();
  private held = 0;

  /** `upstream` reaches the server past the middleware, which has seen each call already. */
  constructor(
    readonly store: TaskStore,
    readonly ttl: number,
    private readonly context: Context,
    private readonly upstream: Send,
  ) {
    this.log = context.log;
  }

  /** Whether a call is still running as a task. */
  get busy(): boolean {
    for (const task of this.running.values()) if (!task.settled) return true;
    return false;
  }

  /** Makes and stores a task for a call that `cancel` stops. Rejects with a Failure. */
  async create(call: Call, cancel: Cancel, prepare: (task: RunningTask) => void): Promise<RunningTask> {
    const principal = call.principal.id;
    const count = this.counts.get(principal) ?? 0;
    if (this.running.size >= MAX_RUNNING || (count >= MAX_PER_PRINCIPAL && !call.principal.anonymous))
      throw new Failure('overloaded', 'Too many tasks are running');
    const id = this.newId();
    const task = new RunningTask(id, this.holderOf(id, call), cancel, this);
    this.running.set(id, task);
    this.counts.set(principal, count + 1);
    this.charged.set(task, { principal, held: 0 });
    prepare(task);
    await task.create().catch((error) => {
      this.release(task);
      throw error;
    });
    return task;
  }

  /** Sees a task's call through its asks to its end. `send` takes a retry the way that the call itself went. */
  async run(task: RunningTask, request: Request, call: Call, first: Promise<Response>, send: Send): Promise<void> {
    const own = { ...call, peer: new ProgressRelay(request, task), cancel: task.cancel };
    const retry = (next: Request): Promise<Response> =>
      patiently(
        () =>
          send(next, {
            ...own,
            peer: { notify: (sent) => own.peer.notify(sent) },
            principal: task.principal ?? call.principal,
          }),
        false,
        task.cancel,
      );
    const outcome = async (): Promise<Response> => {
      const response = await answerRounds(request, await first, own, retry);
      if (!isTask(response)) return response;
      const follower = new Follower(response.result.get('taskId'), request, own, (...sent) => this.request(...sent));
      return follower.follow(response.result).catch((error) => {
        follower.abandon();
        throw error;
      });
    };
    const ended = await outcome().catch(Failure.from);
    if (ended instanceof Failure && ended.kind === 'internal') this.log.error(describe(ended));
    await task.end(ended);
  }

  /** Gives a task that the server made an id of ours, which is bound to the caller. Rejects with a Failure. */
  async bind(response: Response & { readonly result: Json }, request: Request, call: Call): Promise<Response> {
    const id = this.newId();
    const upstream = response.result.get('taskId');
    const task = response.result.with('taskId', id);
    const expiresAt = Date.now() + Math.ceil(Math.min(2 ** 40, Math.max(this.ttl, task.get('ttlMs')?.number ?? 0)));
    const holder = this.holderOf(id, call);
    await this.store.put({ id, expiresAt, ended: false, holder, upstream, task: Json.EMPTY }).catch((error) => {
      this.upstream(taskRequest(CANCEL, request, { taskId: upstream }), call).catch(() => {});
      this.log.error(`A server's task could not be stored: ${describe(error)}`);
      const reason = `The server made a task that could not be stored, and was told to cancel it. ${error.message}`;
      throw new Failure('overloaded', reason, { mayHaveRun: true });
    });
    return withResult(response, task);
  }

  /** Answers `tasks/get`, `tasks/update` or `tasks/cancel`. */
  async request(request: Request, call: Call): Promise<Response> {
    const { method, params } = request;
    const id = params.get('taskId')?.string;
    if (id === undefined) return errorResponse(Code.invalidParams, '"taskId" must be a string');
    const answers = params.get('inputResponses');
    if (method === UPDATE && answers?.type !== 'object')
      return errorResponse(Code.invalidParams, '"inputResponses" must be an object');
    const holder = this.holderOf(id, call);
    const task = this.running.get(id);
    if (task?.holder === holder) {
      if (method === GET) return resultResponse(task.current.with('resultType', 'complete'));
      if (method === UPDATE) task.answer(answers as Json, call.principal);
      else await task.end(new Failure('cancelled', 'The client cancelled the task', { mayHaveRun: true }));
      return ACKNOWLEDGMENT;
    }
    const stored = await this.lookUp(id);
    if (stored?.holder !== holder) return this.context.local ? this.relay(request, call) : unknownTask();
    if (stored.upstream) return this.relayBound(request, call, stored);
    const record = await this.buryIfLost(stored);
    if (method === GET) return resultResponse(record.task.with('resultType', 'complete'));
    if (record.ended) return ACKNOWLEDGMENT;
    throw new Failure('overloaded', 'The task runs in another process, which cannot be reached from this one');
  }

  mayHold(task: RunningTask, size: number): boolean {
    const charge = this.charged.get(task);
    if (!charge || this.held + size > MAX_HELD) return false;
    charge.held = size;
    this.held += size;
    return true;
  }

  release(task: RunningTask): void {
    const charge = this.charged.get(task);
    if (!charge) return;
    this.charged.delete(task);
    this.running.delete(task.id);
    this.held -= charge.held;
    const count = (this.counts.get(charge.principal) ?? 1) - 1;
    if (count > 0) this.counts.set(charge.principal, count);
    else this.counts.delete(charge.principal);
  }

  /** Writes every task again, for a store that may have lost them. */
  restore(): void {
    for (const task of this.running.values()) task.save();
  }

  /** Fails the tasks that still run. */
  async close(): Promise<void> {
    const failure = new Failure('unavailable', 'The server shut down before the task ended', { mayHaveRun: true });
    await Promise.all([...this.running.values()].map((task) => (task.settled ? task.save() : task.end(failure))));
    if (this.running.size > 0) this.log.error(`The outcomes of ${this.running.size} tasks could not be stored`);
    await this.store.close();
  }

  private newId(): string {
    return `${this.context.instance}.${randomUUID()}`;
  }

  /** With the id as its salt, since a caller's variables may be secrets. */
  private holderOf(id: string, { principal, server }: Call): string {
    const env = Object.entries(principal.env ?? {}).sort();
    return hash('sha256', JSON.stringify([id, this.context.local, principal.id, env, server]), 'base64url');
  }

  private async lookUp(id: string): Promise<TaskRecord | undefined> {
    if (!TASK_ID.test(id)) return undefined;
    return this.store.get(id).catch((error) => {
      // The tasks of a local outlet's server do not need our store.
      if (!this.context.local || id.startsWith(this.context.instance)) throw error;
      return undefined;
    });
  }

  /** The one client of a local outlet knows its server's tasks by their own ids. */
  private async relay(request: Request, call: Call): Promise<Response> {
    const response = await this.upstream(request, call);
    return errorCode(response) === Code.methodNotFound ? unknownTask() : response;
  }

  private async relayBound(request: Request, call: Call, { id, upstream }: TaskRecord): Promise<Response> {
    const response = await this.relay(withParams(request, request.params.with('taskId', upstream)), call);
    return response.result?.get('taskId') ? withResult(response, response.result.with('taskId', id)) : response;
  }

  /** A task whose process has gone has failed. It may have had its effects, so it is never run again. */
  private async buryIfLost(record: TaskRecord): Promise<TaskRecord> {
    if (record.ended || (await this.store.isAlive(record.id.slice(0, 12)))) return record;
    const reason = 'The process that ran the task ended before it did. The call may have run, and is not run again';
    const { error } = new Failure('unavailable', reason, { mayHaveRun: true }).toResponse();
    const state = Object.entries({ ...failedWith(error as Json), lastUpdatedAt: new Date().toISOString() });
    const rest = record.task.without(['inputRequests', 'pollIntervalMs', '_meta']);
    const lost = { ...record, ended: true, task: state.reduce((task, [name, value]) => task.with(name, value), rest) };
    // Its process may have stored a result since the record was read. A full store need not take this one.
    await this.store.put(lost).catch(() => {});
    const stored = await this.store.get(record.id);
    return stored?.ended ? stored : lost;
  }
}
