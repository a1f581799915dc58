import { detach } from '../json/bytes.js';
import { Json } from '../json/json.js';
import type { Cancel } from '../protocol/cancel.js';
import { describe, Failure } from '../protocol/errors.js';
import type { Log } from '../protocol/log.js';
import { type Notification, type Request, type Response, resultResponse } from '../protocol/message.js';
import { PROGRESS_TOKEN } from '../protocol/meta.js';
import { PROGRESS } from '../protocol/methods.js';
import type { Peer, Principal } from '../protocol/service.js';
import { LAST_PROGRESS } from '../protocol/tasks.js';
import type { TaskRecord, TaskStore } from '../stores/task-store.js';
import { Backoff } from '../wire/backoff.js';

/** Progress is stored, and sent to listeners, at most this often. */
const PROGRESS_PAUSE = 250;
const MAX_MESSAGE = 2000;

export interface Keeper {
  readonly store: TaskStore;
  readonly log: Log;
  /** How long a task may run, and how long its result is then kept. */
  readonly ttl: number;
  /** Whether a result that the store did not take may wait in memory. */
  mayHold(task: RunningTask, size: number): boolean;
  /** The store has its end, or it has expired. */
  release(task: RunningTask): void;
}

/** The members of a task that has failed. */
export function failedWith(error: Json): Readonly<Record<string, unknown>> {
  return { status: 'failed', statusMessage: error.get('message')?.string?.slice(0, MAX_MESSAGE), error };
}

function endOf(outcome: Response | Failure): Readonly<Record<string, unknown>> {
  if (outcome instanceof Failure && outcome.kind === 'cancelled')
    return { status: 'cancelled', statusMessage: outcome.message };
  const { result, error } = outcome instanceof Failure ? outcome.toResponse() : outcome;
  return result ? { status: 'completed', result } : failedWith(error as Json);
}

/** A call that has become a task of this process. It is the call's peer, and keeps the store up to date. */
export class RunningTask implements Peer {
  /** Called when `current` has changed. */
  readonly watchers = new Set<() => void>();
  /** The latest caller to answer it, whose token is the freshest. */
  principal: Principal | undefined = undefined;
  /** Whether the call is over and the store has had its chance to take the outcome. */
  settled = false;
  private readonly createdAt = Date.now();
  private updatedAt = this.createdAt;
  private progress: Json | undefined = undefined;
  private readonly asks = new Map<string, { ask: Json; resolve: (response: Response) => void }>();
  private askCount = 0;
  private final: TaskRecord | undefined = undefined;
  private writes: Promise<void> = Promise.resolve();
  private due: NodeJS.Timeout | undefined = undefined;
  private expiry: NodeJS.Timeout | undefined = undefined;
  private released = false;
  private readonly backoff = new Backoff();

  constructor(
    readonly id: string,
    readonly holder: string,
    /** Stops the call. */
    readonly cancel: Cancel,
    private readonly keeper: Keeper,
  ) {}

  /** As `tasks/get` gives it. An end is shown only after it was written, so that what was seen survives a crash. */
  get current(): Json {
    return this.settled ? (this.final as TaskRecord).task : this.record(this.working(), false).task;
  }

  /** Stores it for the first time. Rejects with a Failure, and is then of no use. */
  async create(): Promise<void> {
    await this.keeper.store.put(this.record(this.working(), false));
    this.expireIn(this.keeper.ttl);
  }

  notify({ method, params }: Notification): void {
    if (method !== PROGRESS || this.final) return;
    const message = params.get('message')?.string?.slice(0, MAX_MESSAGE);
    this.progress = Json.raw(detach(params.without([PROGRESS_TOKEN, '_meta']).with('message', message).bytes));
    this.changed(PROGRESS_PAUSE);
  }

  request({ method, params }: Request, cancel: Cancel): Promise<Response> {
    return new Promise((resolve, reject) => {
      const key = `input-${++this.askCount}`;
      this.asks.set(key, { ask: Json.object({ method, params: params.without(['elicitationId']) }), resolve });
      this.changed(0);
      cancel.on((reason) => {
        if (this.asks.delete(key)) this.changed(0);
        reject(reason);
      });
    });
  }

  /** Keys that are not open are ignored. */
  answer(inputResponses: Json, principal: Principal): void {
    this.principal = principal;
    for (const { name, value } of inputResponses.members) {
      if (value.type !== 'object') continue;
      this.asks.get(name)?.resolve(resultResponse(value));
      if (this.asks.delete(name)) this.changed(0);
    }
  }

  /** Ends it, if it has not ended, and stops the call. Resolves when that shows. */
  end(outcome: Response | Failure): Promise<void> {
    if (!this.final) {
      this.updatedAt = Date.now();
      this.final = this.record(endOf(outcome), true);
      this.expireIn(this.keeper.ttl);
      this.save();
      this.cancel.fire(outcome instanceof Failure ? outcome : 'The task has ended');
    }
    return this.writes;
  }

  /** Writes its present state, after any write that is under way. Never rejects. */
  save(): Promise<void> {
    clearTimeout(this.due);
    this.due = undefined;
    this.writes = this.writes.then(() => this.write());
    return this.writes;
  }

  private working(): Readonly<Record<string, unknown>> {
    const { progress, asks } = this;
    const total = progress?.get('total');
    const count = progress && `Progress: ${progress.get('progress')?.bytes}${total ? ` of ${total.bytes}` : ''}`;
    const open = [...asks].map(([name, { ask }]) => ({ name, key: undefined, value: ask }));
    return {
      status: open.length > 0 ? 'input_required' : 'working',
      statusMessage: progress?.get('message') ?? count,
      // A tenth of its age, so that polling adds little to a call's time and little to the load.
      pollIntervalMs: Math.round(Math.min(2000, Math.max(200, (Date.now() - this.createdAt) / 10))),
      inputRequests: open.length > 0 ? Json.fromMembers(open) : undefined,
      _meta: progress && Json.object({ [LAST_PROGRESS]: progress }),
    };
  }

  private record(state: Readonly<Record<string, unknown>>, ended: boolean): TaskRecord {
    const { id, holder, createdAt, updatedAt } = this;
    const expiresAt = (ended ? updatedAt : createdAt) + this.keeper.ttl;
    const task = Json.object({
      taskId: id,
      createdAt: new Date(createdAt).toISOString(),
      lastUpdatedAt: new Date(updatedAt).toISOString(),
      ttlMs: expiresAt - createdAt,
      ...state,
    });
    return { id, holder, expiresAt, ended, task };
  }

  private changed(within: number): void {
    this.updatedAt = Date.now();
    // Until it is created, that first write carries whatever has changed.
    if (this.final || !this.expiry || (this.due && within > 0)) return;
    clearTimeout(this.due);
    this.due = setTimeout(() => this.writes.then(() => this.due && this.save()), within).unref();
  }

  private expireIn(ms: number): void {
    clearTimeout(this.expiry);
    const late = new Failure('timeout', `The task ran longer than ${ms} ms (--task-ttl)`, { mayHaveRun: true });
    this.expiry = setTimeout(() => (this.final ? this.release() : this.end(late)), ms).unref();
  }

  private async write(): Promise<void> {
    if (this.released) return;
    const { final, keeper } = this;
    let kept: boolean | undefined;
    try {
      kept = await keeper.store.put(final ?? this.record(this.working(), false));
      this.backoff.reset();
    } catch (error) {
      if (final && !this.settled) this.hold(final, error);
      this.due ??= setTimeout(() => this.save(), this.backoff.next()).unref();
    }
    // While this process stood still, another took it for dead and told the client so. That stands.
    if (kept === false) this.cancel.fire('The task was given up for lost');
    if (final && kept !== false) this.settled = true;
    if (kept === false || (kept && final)) this.release();
    for (const watcher of this.watchers) watcher();
  }

  private hold(final: TaskRecord, error: unknown): void {
    const { log } = this.keeper;
    if (this.keeper.mayHold(this, final.task.bytes.length)) {
      log.error(`A task's outcome is only in memory until the store takes it: ${describe(error)}`);
      return;
    }
    const reason = `The call ended, but its outcome could not be kept. ${Failure.from(error).message}`;
    log.error(reason);
    this.final = this.record(endOf(new Failure('overloaded', reason, { mayHaveRun: true })), true);
  }

  private release(): void {
    this.released = true;
    clearTimeout(this.due);
    clearTimeout(this.expiry);
    this.keeper.release(this);
  }
}
