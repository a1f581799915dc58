import { Cancel } from '../protocol/cancel.js';
import { describe, Failure } from '../protocol/errors.js';
import type { Log } from '../protocol/log.js';
import { type Notification, type Request, type Response, resultResponse, withParams } from '../protocol/message.js';
import { metaOf, PROGRESS_TOKEN, withMeta } from '../protocol/meta.js';
import { PROGRESS } from '../protocol/methods.js';
import type { Call, Peer, Send } from '../protocol/service.js';
import type { Ticker, Watch } from '../wire/ticker.js';
import type { Registry } from './registry.js';
import type { RunningTask } from './running-task.js';

/** After the store has refused a task, the call is tried as one again after this long. */
const RETRY = 5000;

/** Carries a call's SlowCall through the middleware, which copies calls whole. */
export const SLOW_CALL = Symbol('slow call');
export type WatchedCall = Call & { readonly [SLOW_CALL]?: SlowCall };

export interface Promoter {
  /** The age at which a call becomes a task. */
  readonly after: number;
  readonly ticker: Ticker<SlowCall>;
  readonly log: Log;
  registry(): Promise<Registry>;
}

/** A `tools/call` that is answered with a task if it is still running at a certain age. */
export class SlowCall implements Peer {
  readonly response: Promise<Response>;
  /** Set once the middleware has let the call through, so that a refusal is never hidden in a task. */
  admitted = false;
  /** The task must outlive the connection. */
  private readonly cancel = new Cancel();
  private readonly follow = this.cancel.fire.bind(this.cancel);
  private readonly sent: Request;
  private readonly running: Promise<Response>;
  private readonly watch: Watch;
  private resolve!: (response: Response) => void;
  private dueAt: number | undefined = undefined;
  private answered = false;
  private warned = false;
  private progress: Notification | undefined = undefined;
  private task: RunningTask | undefined = undefined;

  constructor(
    private readonly promoter: Promoter,
    private readonly given: Request,
    private readonly call: Call,
    private readonly send: Send,
  ) {
    // Progress becomes the status message, whether or not the client asked for it.
    const asked = metaOf(given.params).get(PROGRESS_TOKEN);
    this.sent = asked ? given : withParams(given, withMeta(given.params, PROGRESS_TOKEN, 0));
    call.cancel.on(this.follow);
    // A spread that adds a key is slow, and every fast call comes through here.
    const { principal, session, headers, server } = call;
    const { cancel } = this;
    const watched: WatchedCall = { principal, session, peer: this, cancel, headers, server, [SLOW_CALL]: this };
    this.running = send(this.sent, watched);
    this.watch = promoter.ticker.watch(this);
    this.response = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.running.then(
        (response) => this.finish() && resolve(response),
        (error) => this.finish() && reject(error),
      );
    });
  }

  notify(notification: Notification): void {
    const isProgress = notification.method === PROGRESS;
    if (isProgress) this.progress = notification;
    if (this.task) this.task.notify(notification);
    else if (!isProgress || this.sent === this.given) this.call.peer.notify(notification);
  }

  tick(now: number): void {
    this.dueAt ??= now + this.promoter.after;
    if (now < this.dueAt || !this.admitted || this.cancel.reason) return;
    this.dueAt = Infinity;
    this.promote().catch((error) => {
      if (!this.warned) this.promoter.log.warn(`A slow call stays on its connection: ${describe(error)}`);
      this.warned = true;
      this.dueAt = performance.now() + RETRY;
    });
  }

  /** Keeps it from becoming a task. */
  stayPut(): void {
    this.watch.stop();
  }

  /** Says whether the client is still to be answered. */
  private finish(): boolean {
    if (this.answered) return false;
    this.answered = true;
    this.watch.stop();
    this.call.cancel.off(this.follow);
    return true;
  }

  private async promote(): Promise<void> {
    const registry = await this.promoter.registry();
    if (this.answered) return;
    const task = await registry.create(this.call, this.cancel, (made) => this.progress && made.notify(this.progress));
    if (this.cancel.reason || !this.finish()) {
      await task.end(new Failure('cancelled', 'The call ended before its task was announced'));
      return;
    }
    this.task = task;
    if (this.progress) task.notify(this.progress);
    this.resolve(resultResponse(task.current.with('resultType', 'task')));
    await registry.run(task, this.sent, this.call, this.running, this.send);
  }
}
