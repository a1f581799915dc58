import { randomUUID } from 'node:crypto';
import type { Json } from '../json/json.js';
import { Cancel } from '../protocol/cancel.js';
import { BadMessage, parseFromClient, toClientMessage } from '../protocol/decode.js';
import { Failure } from '../protocol/errors.js';
import { idKey, type Message, type Notification, type Request, type Response, withId } from '../protocol/message.js';
import { CANCELLED, PROGRESS } from '../protocol/methods.js';
import { type Call, type Context, NO_PEER, type Peer } from '../protocol/service.js';
import { BATCHING } from '../protocol/versions.js';
import { InFlight } from '../wire/in-flight.js';
import { Multiplexer } from '../wire/multiplexer.js';
import type { Dispatcher } from './dispatcher.js';

const MAX_IN_FLIGHT = 10_000;
const MAX_BATCH = 1000;
const BATCH_FULL = new Failure('too-large', "The batch's responses together are over the limit (--max-message)", {
  mayHaveRun: true,
});

/** Where a message came from: a Call, less what is made for each request. */
export type Origin = Omit<Call, 'cancel'>;

/** As `Done`. There is no response if the client cancelled the request. */
export type Answer = (response: Response | undefined, failure?: Failure) => void;

interface Ask extends Pick<Call, 'peer' | 'cancel' | 'session'> {
  readonly send: (message: Message) => void;
}

export function newSessionId(context: Context): string {
  return `${context.instance}.${randomUUID()}`;
}

/** The requests that are open in each direction with one client whose ids outlast an exchange. */
export class Conversation {
  /** The legacy revision, once it is agreed. */
  version: string | undefined = undefined;
  private readonly calls = new InFlight<string, Cancel>();
  private readonly asks = new Multiplexer<Ask>((message, ask) => ask.send(message));
  private askedBy: Origin | undefined = undefined;
  /** Every request in flight, even if its id has been used again. */
  private readonly open = new InFlight<Cancel, true>();
  private ended: Failure | undefined = undefined;

  /** Names the client in a trace. */
  private readonly wire: object | string;

  constructor(
    private readonly dispatcher: Dispatcher,
    wire?: string,
  ) {
    this.wire = wire ?? this;
  }

  get busy(): boolean {
    return this.open.size > 0;
  }

  readonly asking = (): boolean => this.asks.size > 0;

  /** The way back to a legacy client, over `send`. */
  peer(send: (message: Message) => void): Peer {
    return {
      notify: send,
      request: (request, cancel) => {
        if (this.ended) return Promise.reject(this.ended);
        const peer = { notify: (progress: Notification) => this.forward(progress, this.askedBy as Origin) };
        return this.asks.request(request, { peer, cancel, session: undefined, send });
      },
    };
  }

  request(request: Request, origin: Origin, answer: Answer): void {
    if (this.open.size >= MAX_IN_FLIGHT) {
      const failure = new Failure('overloaded', `More than ${MAX_IN_FLIGHT} requests are in flight`);
      answer(withId(failure.toResponse(), request.id), failure);
      return;
    }
    const key = idKey(request.id);
    const cancel = new Cancel();
    const { principal, session, peer, headers, server } = origin;
    this.calls.set(key, cancel);
    this.open.set(cancel, true);
    this.dispatcher.request(request, { principal, session, peer, cancel, headers, server }, (response, failure) => {
      this.open.delete(cancel);
      if (this.calls.get(key) === cancel) this.calls.delete(key);
      if (request.method === 'initialize' && response.result)
        this.version = response.result.get('protocolVersion')?.string;
      const withdrawn = cancel.reason?.kind === 'cancelled' && cancel.reason !== this.ended;
      answer(withdrawn ? undefined : response, failure);
    });
  }

  /** Takes what needs no answer. */
  accept(message: Notification | Response, origin: Origin): void {
    if (message.kind === 'response') this.asks.settle(message);
    else if (message.method === CANCELLED) {
      const id = message.params.get('requestId');
      if (id) this.calls.get(idKey(id))?.fire(message.params.get('reason')?.string);
    } else if (message.method === PROGRESS) {
      this.askedBy = origin;
      this.asks.route(message);
    } else this.forward(message, origin);
  }

  /** Takes a message that could not be read, and gives the error for the client. An ask that waits for it fails. */
  refuse(bad: BadMessage): Response {
    if (bad.isResponse) this.asks.fail(bad.id, bad);
    return withId(bad.toResponse(), bad.isResponse ? undefined : bad.id);
  }

  /** The messages of a batch. Throws BadMessage. */
  unbatch(json: Json): (Message | BadMessage)[] {
    const refusal = (reason: string): BadMessage => new BadMessage(reason, undefined, false);
    if (this.version !== BATCHING) throw refusal(`A message must be one JSON object: only ${BATCHING} has batches`);
    const items = json.firstItems(MAX_BATCH + 1);
    if (items.length === 0 || items.length > MAX_BATCH) throw refusal(`A batch holds 1 to ${MAX_BATCH} messages`);
    return items.map((item) => {
      try {
        const message = toClientMessage(parseFromClient(item.bytes));
        if (message.kind !== 'request' || message.method !== 'initialize') return message;
        return new BadMessage('"initialize" cannot be part of a batch', message.id, false);
      } catch (error) {
        if (error instanceof BadMessage) return error;
        throw error;
      }
    });
  }

  /** Takes a batch, and gives `done` the responses when all are in. */
  batch(messages: (Message | BadMessage)[], origin: Origin, done: (responses: Response[]) => void): void {
    const responses: Response[] = [];
    let waiting = messages.length;
    let room = this.dispatcher.context.maxMessage;
    const answer: Answer = (response) => {
      const size = response?.result?.bytes.length ?? response?.error?.bytes.length ?? 0;
      if (response) responses.push(size <= room ? response : withId(BATCH_FULL.toResponse(), response.id));
      if (size <= room) room -= size;
      if (--waiting === 0) done(responses);
    };
    for (const message of messages) {
      if (message instanceof BadMessage) answer(this.refuse(message));
      else {
        this.dispatcher.context.trace?.('client', 'in', message, this.wire);
        if (message.kind === 'request') this.request(message, origin, answer);
        else {
          this.accept(message, origin);
          answer(undefined);
        }
      }
    }
  }

  /** The client can answer no more asks. */
  endAsks(reason: Failure): void {
    this.ended = reason;
    this.asks.failAll(reason);
  }

  end(reason: Failure): void {
    this.endAsks(reason);
    for (const cancel of this.open.keys()) cancel.fire(reason);
  }

  private forward(notification: Notification, origin: Origin): void {
    this.dispatcher.notify(notification, { ...origin, peer: origin.session?.peer ?? NO_PEER, cancel: new Cancel() });
  }
}
