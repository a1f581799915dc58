import { askClient } from '../eras/input-rounds.js';
import { Json, type Member } from '../json/json.js';
import { Cancel, within } from '../protocol/cancel.js';
import { Code, Failure } from '../protocol/errors.js';
import { errorResponse, type Request, type Response, resultResponse } from '../protocol/message.js';
import { type Call, NO_PEER, type Send } from '../protocol/service.js';
import { CANCEL, GET, hasEnded, pollInterval, taskRequest, UPDATE } from '../protocol/tasks.js';
import type { ProgressRelay } from '../wire/task-progress.js';
import { patiently } from './patience.js';

/** A connection that was dropped in silence shows only as a poll with no answer. Each such wait doubles the next. */
const POLL_TIME = 15_000;
const CANCEL_TIME = 30_000;
const MAX_ASKS = 10_000;

/** What the call would have been answered with. */
function outcomeOf(task: Json): Response {
  const status = task.get('status')?.string;
  const result = task.get('result');
  const error = task.get('error');
  if (status === 'completed' && result?.type === 'object')
    return resultResponse(result.get('resultType') ? result : result.with('resultType', 'complete'));
  if (status === 'failed' && Number.isInteger(error?.get('code')?.number))
    return { ...errorResponse(Code.internal, ''), error };
  const said = task.get('statusMessage')?.string;
  return errorResponse(Code.internal, `The call's task ended as ${status} with no result${said ? `: ${said}` : ''}`);
}

/** Follows a server's task to its end, through lost connections, for a caller that wants a plain result. */
export class Follower {
  /** The keys of the asks that have been put to the caller. */
  readonly asked = new Set<string>();
  private readonly open = new Map<string, Cancel>();
  private readonly cancel = new Cancel();

  /** `origin` is the request that made the task, as the server saw it. */
  constructor(
    readonly taskId: Json | undefined,
    private readonly origin: Request,
    private readonly call: Call & { readonly peer: ProgressRelay },
    private readonly send: Send,
  ) {}

  /**
   * Gives the call's response. If the caller takes no requests, an ask gives `input_required` instead, and the task
   * runs on. Rejects with a Failure.
   */
  async follow(seed: Json = Json.EMPTY): Promise<Response> {
    const { call, cancel } = this;
    const stop = cancel.fire.bind(cancel);
    call.cancel.on(stop);
    try {
      call.peer.report(seed);
      if (seed.get('status')?.string === 'working') await cancel.sleep(pollInterval(seed.get('pollIntervalMs')));
      for (;;) {
        const response = await this.request(GET, {}, cancel);
        const task = response.result;
        if (!task) return response;
        if (hasEnded(task)) return outcomeOf(task);
        call.peer.report(task);
        const asks = this.newAsks(task.get('inputRequests') ?? Json.EMPTY);
        if (asks.length > 0 && !call.peer.request)
          return resultResponse(Json.object({ resultType: 'input_required', inputRequests: Json.fromMembers(asks) }));
        for (const ask of asks) this.relay(ask);
        await cancel.sleep(pollInterval(task.get('pollIntervalMs')));
      }
    } finally {
      call.cancel.off(stop);
      for (const ask of this.open.values()) ask.fire('The answer is no longer needed');
    }
  }

  /** Gives the task the caller's answers. Rejects with a Failure. */
  async answer(inputResponses: Json, cancel: Cancel): Promise<void> {
    for (const { name } of inputResponses.members) this.asked.add(name);
    const { error } = await this.request(UPDATE, { inputResponses }, cancel);
    if (!error) return;
    const reason = `The call's task did not take the answer: ${error.get('message')?.string}`;
    throw new Failure('unavailable', reason, { mayHaveRun: true });
  }

  /** Tells the server to stop, if it can be reached soon. Never rejects. */
  async abandon(): Promise<void> {
    await within(CANCEL_TIME, 'Not cancelled', (cancel) => this.request(CANCEL, {}, cancel)).catch(() => {});
  }

  /** Forgets the asks that the server has withdrawn, too. */
  private newAsks(inputRequests: Json): Member[] {
    const current = new Set(inputRequests.members.map(({ name }) => name));
    for (const [key, ask] of this.open) if (!current.has(key)) ask.fire('The answer is no longer needed');
    if (this.asked.size + current.size > MAX_ASKS)
      throw new Failure('unavailable', `The call's task asked more than ${MAX_ASKS} times`, { mayHaveRun: true });
    return inputRequests.members.filter(({ name }) => !this.asked.has(name));
  }

  private relay(member: Member): void {
    const ask = new Cancel();
    this.asked.add(member.name);
    this.open.set(member.name, ask);
    askClient(Json.fromMembers([member]), this.call.peer, ask)
      .then((answers) => this.answer(answers, ask))
      .catch((error) => ask.reason ?? this.cancel.fire(Failure.from(error)))
      .finally(() => this.open.delete(member.name));
  }

  /** All three methods do no harm if they arrive twice. */
  private request(method: string, params: Record<string, Json>, cancel: Cancel): Promise<Response> {
    const request = taskRequest(method, this.origin, { taskId: this.taskId, ...params });
    let limit = POLL_TIME;
    const attempt = (): Promise<Response> =>
      within(limit, 'The server did not answer', (timed) => {
        const stop = timed.fire.bind(timed);
        cancel.on(stop);
        return this.send(request, { ...this.call, peer: NO_PEER, cancel: timed }).finally(() => cancel.off(stop));
      }).catch((error) => {
        if (error instanceof Failure && error.kind === 'timeout') limit *= 2;
        throw error;
      });
    return patiently(attempt, true, cancel);
  }
}
