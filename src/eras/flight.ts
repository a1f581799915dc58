import { Json } from '../json/json.js';
import { Cancel } from '../protocol/cancel.js';
import { Code } from '../protocol/errors.js';
import { errorResponse, type Notification, type Request, type Response, withParams } from '../protocol/message.js';
import { metaOf, PROGRESS_TOKEN, wantsLog, withoutMeta } from '../protocol/meta.js';
import { LOG, MAY_ASK, PROGRESS } from '../protocol/methods.js';
import type { Call, Peer } from '../protocol/service.js';
import { concernsSession } from '../wire/topics.js';

/** What ties an ask to a legacy session, and means nothing in `inputRequests`. */
const SESSION_META = [PROGRESS_TOKEN, 'io.modelcontextprotocol/related-task'];

/** The request that waits on a Flight: the client's first, or a retry with answers. */
interface Round {
  readonly request: Request;
  readonly call: Call;
  readonly resolve: (response: Response) => void;
  readonly reject: (failure: unknown) => void;
}

export interface FlightOwner {
  /** Takes what is not about this call. */
  readonly unattributed: Peer;
  /** The error for an ask that the client cannot be given. */
  refuseAsk(ask: Request): Response | undefined;
  /** The server said that an ask is this flight's. */
  asked(flight: Flight): void;
  /** Resolves when the asks that the server made together have arrived, so that they reach the client in one round. */
  gathered(flight: Flight): Promise<void>;
  /** A client's answer to an ask, in the server's form. */
  answerTo(ask: Request, answer: Json): Response;
  /** Puts a flight aside, and gives the result that asks the client for input. */
  park(flight: Flight): Response;
  /** The server has answered, or the call was cancelled. */
  landed(flight: Flight): void;
  /** The server's answer in the modern form. */
  translate(request: Request, response: Response): Response;
}

/** One call on a legacy server. It outlives the modern request that began it, for as many rounds as its asks take. */
export class Flight implements Peer {
  /** The call's own cancellation: a round that ends with `input_required` must not end it. */
  readonly cancel = new Cancel();
  /** Whether the server is done with it. */
  landed = false;
  private round: Round | undefined = undefined;
  private asks: Map<string, { ask: Request; resolve: (response: Response) => void }> | undefined = undefined;
  private count = 0;
  private gathering = false;
  private named: string | undefined = undefined;
  /** How it ended while it was parked. */
  private outcome: ((round: Round) => void) | undefined = undefined;

  constructor(
    private readonly owner: FlightOwner,
    readonly first: Request,
  ) {}

  /** What is called. Resources are too many to learn one by one, so they count as one. */
  get tool(): string {
    const { method, params } = this.first;
    this.named ??= `${method} ${params.get('name')?.string?.slice(0, 256)}`;
    return this.named;
  }

  /** Whether the server waits for answers that the client has been asked for. */
  get blocked(): boolean {
    return this.round === undefined && (this.asks?.size ?? 0) > 0;
  }

  /** The open asks, as `inputRequests`. */
  get inputRequests(): Json {
    const entries = [...(this.asks ?? [])].map(([key, { ask }]) => {
      const params = withoutMeta(ask.params.without(['elicitationId', 'task']), SESSION_META);
      return [key, Json.object({ method: ask.method, params })];
    });
    return Json.object(Object.fromEntries(entries));
  }

  /** Makes `request` the one that is answered next. */
  attach(request: Request, call: Call): Promise<Response> {
    return new Promise((resolve, reject) => {
      const round = { request, call, resolve, reject };
      if (this.outcome) return this.outcome(round);
      this.round = round;
      call.cancel.on(this.abandon);
    });
  }

  /** Gives the server the client's answers. Asks that are left open are put to the client again. */
  answer(inputResponses: Json): void {
    for (const { name, value } of inputResponses.members) {
      const open = this.asks?.get(name);
      if (!open || value.type !== 'object') continue;
      open.resolve(this.owner.answerTo(open.ask, value));
      this.asks?.delete(name);
    }
    this.askSoon();
  }

  readonly finish = (response: Response): void => {
    this.land((round) => round.resolve(this.owner.translate(round.request, response)));
  };

  readonly fail = (failure: unknown): void => this.land((round) => round.reject(failure));

  notify(notification: Notification): void {
    const { round } = this;
    const { method, params } = notification;
    if (method === PROGRESS) {
      const token = round && metaOf(round.request.params).get(PROGRESS_TOKEN);
      if (!token) return;
      round.call.peer.notify(
        round.request === this.first ? notification : withParams(notification, params.with(PROGRESS_TOKEN, token)),
      );
    } else if (method === LOG) {
      if (round && wantsLog(round.request, notification)) round.call.peer.notify(notification);
    } else if (concernsSession(method)) this.owner.unattributed.notify(notification);
    else round?.call.peer.notify(notification);
  }

  request(ask: Request, cancel: Cancel): Promise<Response> {
    const refusal = this.owner.refuseAsk(ask);
    if (refusal) return Promise.resolve(refusal);
    if (!MAY_ASK.includes(this.first.method)) {
      const reason = `${ask.method} cannot be passed to a client during ${this.first.method}, which takes no input`;
      return Promise.resolve(errorResponse(Code.internal, reason));
    }
    this.owner.asked(this);
    return this.adopt(ask, cancel);
  }

  /** Takes an ask that is known to be this call's. */
  adopt(ask: Request, cancel: Cancel): Promise<Response> {
    return new Promise((resolve, reject) => {
      const key = `input-${++this.count}`;
      this.asks ??= new Map();
      this.asks.set(key, { ask, resolve });
      cancel.on((reason) => {
        this.asks?.delete(key);
        reject(reason);
      });
      this.askSoon();
    });
  }

  private readonly abandon = this.cancel.fire.bind(this.cancel);

  private askSoon(): void {
    if (this.gathering || !this.round || !this.asks?.size) return;
    this.gathering = true;
    this.owner.gathered(this).then(() => {
      this.gathering = false;
      if (this.asks?.size) this.detach()?.resolve(this.owner.park(this));
    });
  }

  private detach(): Round | undefined {
    const { round } = this;
    this.round = undefined;
    round?.call.cancel.off(this.abandon);
    return round;
  }

  private land(outcome: (round: Round) => void): void {
    if (this.landed) return;
    this.landed = true;
    const round = this.detach();
    if (round) outcome(round);
    else this.outcome = outcome;
    if (this.asks) {
      for (const { resolve } of this.asks.values())
        resolve(errorResponse(Code.internal, 'The call that asked has ended'));
      this.asks = undefined;
    }
    this.owner.landed(this);
  }
}
