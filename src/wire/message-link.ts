import { Json } from '../json/json.js';
import { Cancel } from '../protocol/cancel.js';
import { type BadMessage, toMessage } from '../protocol/decode.js';
import { Code, Failure } from '../protocol/errors.js';
import type { Link } from '../protocol/link.js';
import {
  errorResponse,
  idKey,
  type Message,
  type Notification,
  type Request,
  type Response,
  resultResponse,
  withId,
} from '../protocol/message.js';
import { CANCELLED } from '../protocol/methods.js';
import { type Call, type Context, NO_PEER, type Peer } from '../protocol/service.js';
import { Multiplexer } from './multiplexer.js';

/** A server with more asks than this open at once is told to wait. */
const MAX_ASKS = 1000;

/** A Link over any channel that carries whole messages both ways. A binding supplies `transmit` and `close`. */
export abstract class MessageLink implements Link {
  peer: Peer = NO_PEER;
  readonly closed = new Cancel();
  protected readonly calls = new Multiplexer<Call>((message, call) => this.send(message, call));
  private readonly asks = new Map<string, Cancel>();

  constructor(protected readonly context: Context) {
    this.closed.on((reason) => {
      for (const ask of this.asks.values()) ask.fire(reason);
    });
  }

  /**
   * Puts a message on the channel. `call` comes with a request and with its cancellation. For a request alone, it may
   * throw a Failure; to fail one later, use `calls.fail(message.id, failure)`.
   */
  protected abstract transmit(message: Message, call: Call | undefined): void;

  abstract close(): Promise<void>;

  request(request: Request, call: Call): Promise<Response> {
    const { reason } = this.closed;
    if (reason) return Promise.reject(reason.undelivered());
    return this.calls.request(request, call);
  }

  notify(notification: Notification): void {
    this.send(notification, undefined);
  }

  /** Takes a message from the server. `related` is the id of our request that it belongs to, if the channel says. */
  protected receive(message: Message, related?: Json): void {
    this.context.trace?.('server', 'in', message, this);
    if (message.kind === 'response') this.calls.settle(message);
    else if (message.kind === 'request') this.answer(message, this.peerFor(related));
    else if (message.method === CANCELLED) this.cancelled(message.params);
    else if (!this.calls.route(message)) this.peerFor(related).notify(message);
  }

  /** Takes one message, or a batch of them. Throws BadMessage. */
  protected receiveJson(json: Json, related?: Json): void {
    const { items } = json;
    if (items.length === 0) this.receive(toMessage(json), related);
    else for (const item of items) this.receive(toMessage(item), related);
  }

  /** Takes a message that could not be read. Whoever waits on it, on either side, is told at once. */
  protected receiveBroken(bad: BadMessage): void {
    this.context.log.warn(`The server sent a message that cannot be relayed. ${bad.message}`);
    if (bad.isResponse) {
      const reason = `The server's response cannot be relayed. ${bad.message}`;
      this.calls.fail(bad.id, new Failure('unavailable', reason, { mayHaveRun: true }));
    } else if (bad.id) this.send(withId(bad.toResponse(), bad.id), undefined);
  }

  /** Closes the link and fails every call in flight. */
  protected end(reason: Failure): void {
    this.closed.fire(reason);
    this.calls.failAll(reason);
  }

  private send(message: Message, call: Call | undefined): void {
    if (this.closed.reason) return;
    this.context.trace?.('server', 'out', message, this);
    this.transmit(message, call);
  }

  /** What belongs to a call that has ended goes to its legacy session, or nowhere: never to another call. */
  private peerFor(related: Json | undefined): Peer {
    if (related === undefined) return this.peer;
    return this.calls.callOf(related)?.peer ?? this.peer.unattributed ?? this.peer;
  }

  private cancelled(params: Json): void {
    const id = params.get('requestId');
    if (id === undefined) return;
    // A modern server ends a subscription this way; a legacy one withdraws an ask.
    if (this.calls.isListening(id)) this.calls.settle(withId(resultResponse({ resultType: 'complete' }), id));
    else this.asks.get(idKey(id))?.fire(params.get('reason')?.string);
  }

  private async answer(ask: Request, peer: Peer): Promise<void> {
    const key = idKey(ask.id);
    const cancel = new Cancel();
    let response: Response;
    if (this.asks.size >= MAX_ASKS) response = errorResponse(Code.internal, `More than ${MAX_ASKS} requests are open`);
    else if (peer.request) {
      this.asks.set(key, cancel);
      response = await peer.request(ask, cancel).catch((error) => Failure.from(error).toResponse());
      this.asks.delete(key);
    } else if (ask.method === 'ping') response = resultResponse(Json.EMPTY);
    else response = errorResponse(Code.methodNotFound, 'The client takes no requests here');
    if (!cancel.reason) this.send(withId(response, ask.id), undefined);
  }
}
