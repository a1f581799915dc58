import { Json } from '../../json/json.js';
import { Cancel, within } from '../../protocol/cancel.js';
import { describe, Failure } from '../../protocol/errors.js';
import { FERRY } from '../../protocol/identity.js';
import { type LogFields, withFields } from '../../protocol/log.js';
import { type Notification, newRequest, type Request, type Response } from '../../protocol/message.js';
import { modernMeta } from '../../protocol/meta.js';
import { CACHEABLE, LISTEN } from '../../protocol/methods.js';
import {
  type Call,
  type Context,
  LOCAL,
  type Middleware,
  ownCall,
  type Principal,
  type Service,
  type Source,
  type Status,
} from '../../protocol/service.js';
import { Backoff } from '../../wire/backoff.js';

export interface MemberSpec {
  readonly source: Source;
  /** Wraps the source for callers. Health checks go around it. */
  readonly middleware?: Middleware | undefined;
  /** Milliseconds without an answer after which the server is checked. By default it is checked only while down. */
  readonly interval?: number | undefined;
  /** What names it in the log. By default, its name as `server`. */
  readonly logFields?: LogFields | undefined;
}

const CHECK = newRequest('tools/list', Json.object({ _meta: modernMeta(Json.EMPTY, FERRY) }));
const CHECK_TIME = 10_000;
/** How long a replaced server is kept for a caller who was asked for input. */
const ANSWER_TIME = 600_000;
const MAX_ASKED = 10_000;

/** One server of several: its health, and the calls that keep it running after it has been replaced. */
export class Member {
  readonly closed = new Cancel();
  /** How many merged lists have gone out without it and still wait for its part. */
  overdue = 0;
  /** How many calls are in flight, less listens. */
  busy = 0;
  private readonly bare: Service;
  private readonly service: Service;
  private readonly context: Context;
  /** Each `requestState` that a caller is yet to bring back, with its deadline. */
  private readonly asked = new Map<string, number>();
  private trouble: Failure | undefined = undefined;
  private checking = false;
  private answers = 0;
  private quietSince = performance.now();
  private started = false;
  private wasUp = true;
  private closing: Promise<void> | undefined = undefined;

  constructor(
    readonly name: string,
    private readonly spec: MemberSpec,
    context: Context,
    private readonly onReturn: (member: Member) => void,
  ) {
    this.context = { ...context, log: withFields(context.log, spec.logFields ?? { server: name }) };
    this.bare = spec.source.open(this.context);
    this.service = spec.middleware?.(this.bare, this.context) ?? this.bare;
  }

  /** Whether it has failed or been slow, as opposed to not having been tried. */
  get ailing(): boolean {
    return this.trouble !== undefined || this.overdue > 0;
  }

  get ready(): boolean {
    return !this.ailing && this.bare.status().ready;
  }

  status(): Status {
    const status = this.bare.status();
    const reason = this.trouble?.message ?? (this.overdue > 0 ? 'It is slow to answer' : undefined);
    return reason === undefined ? status : { ...status, ready: false, reason };
  }

  request(request: Request, call: Call): Promise<Response> {
    const inner = call.server === undefined ? call : { ...call, server: undefined };
    if (request.method === LISTEN) return this.service.request(request, inner);
    if (this.asked.size > 0) this.asked.delete(request.params.get('requestState')?.string ?? '');
    const answer = this.service.request(request, inner);
    this.busy++;
    // A server that needs a caller's own variables fails every check, and still works. A cached answer shows nothing.
    if (this.trouble && !CACHEABLE.includes(request.method)) answer.then(this.recovered, () => {});
    return answer.then(this.answered, (error) => {
      this.busy--;
      if (error instanceof Failure && error.kind === 'unavailable' && !call.cancel.reason)
        this.lost(error, call.principal);
      throw error;
    });
  }

  notify(notification: Notification, call: Call): void {
    this.service.notify(notification, { ...call, server: undefined });
  }

  /** Whether `request` answers an ask of this server's. */
  awaits(request: Request): boolean {
    return this.asked.has(request.params.get('requestState')?.string ?? '');
  }

  /** Never rejects: a server that cannot start is down. */
  async start(): Promise<void> {
    await this.service.start().catch((error) => this.lost(error, LOCAL));
    this.started = true;
  }

  /** Marks it as down, and checks it until it answers. */
  lost(error: unknown, principal: Principal): void {
    // What went wrong with one caller's own variables says nothing of the server.
    if (principal.env || this.closed.reason) return;
    if (!this.trouble) this.context.log.warn(`The server is down: ${describe(error)}`);
    this.trouble = error instanceof Failure ? error : new Failure('unavailable', 'The server has failed; see the log');
    this.wasUp = false;
    this.check(principal);
  }

  /** Called every so often, in place of a timer for each call. */
  tick(now: number): void {
    if (!this.started) return;
    if (this.answers > 0) this.quietSince = now;
    this.answers = 0;
    if (now - this.quietSince >= (this.spec.interval ?? Infinity)) this.check(LOCAL);
    const up = !this.trouble && this.bare.status().ready;
    const returned = up && !this.wasUp;
    this.wasUp = up;
    if (returned) this.onReturn(this);
  }

  /** Closes it when its calls have ended. */
  async retire(): Promise<void> {
    const waiting = (): boolean => this.busy > 0 || [...this.asked.values()].some((until) => until > performance.now());
    do await this.closed.sleep(250).catch(() => {});
    while (waiting() && !this.closed.reason);
    await this.close();
  }

  close(): Promise<void> {
    this.closed.fire(new Failure('unavailable', 'The server was stopped'));
    this.closing ??= this.service.close();
    return this.closing;
  }

  private readonly answered = (response: Response): Response => {
    this.busy--;
    this.answers++;
    const state = response.result?.get('requestState')?.string;
    if (state !== undefined && state.length < 4096) {
      if (this.asked.size >= MAX_ASKED) this.asked.delete(this.asked.keys().next().value as string);
      this.asked.set(structuredClone(state), performance.now() + ANSWER_TIME);
    }
    return response;
  };

  private readonly recovered = (): void => {
    if (this.trouble && !this.closed.reason) this.context.log.info('The server is back');
    this.trouble = undefined;
  };

  /** Any answer will do, even an error. `server/discover` would not: for a legacy server, it never leaves the bridge. */
  private async check(principal: Principal): Promise<void> {
    if (this.checking) return;
    this.checking = true;
    const backoff = new Backoff(10_000);
    while (!this.closed.reason) {
      if (this.trouble) {
        await this.closed.sleep(backoff.next()).catch(() => {});
        if (!this.trouble || this.closed.reason) break;
      }
      const outcome = await within(CHECK_TIME, 'The server did not answer a health check', (cancel) =>
        this.closed.race(this.bare.request(CHECK, ownCall(principal, cancel))),
      ).catch(Failure.from);
      if (!(outcome instanceof Failure) || outcome.kind === 'rate-limited' || outcome.kind === 'overloaded') break;
      this.lost(outcome, principal);
    }
    this.recovered();
    this.checking = false;
    this.quietSince = performance.now();
  }
}
