import type { Bytes } from '../json/bytes.js';
import type { Json } from '../json/json.js';
import { Cancel } from '../protocol/cancel.js';
import { BadMessage, parseFromClient, toClientMessage } from '../protocol/decode.js';
import { Failure } from '../protocol/errors.js';
import { type Message, type Request, type Response, resultResponse, withId } from '../protocol/message.js';
import { metaOf, VERSION } from '../protocol/meta.js';
import type { HttpHeaders, Peer, Principal, Session } from '../protocol/service.js';
import { LEGACY } from '../protocol/versions.js';
import { type Answer, Conversation, newSessionId, type Origin } from './conversation.js';
import type { Dispatcher } from './dispatcher.js';
import { refuseHandshake, refuseMissingMeta, refuseUnsupported } from './modern.js';

export interface ChannelOptions {
  readonly dispatcher: Dispatcher;
  readonly principal: Principal;
  readonly server?: string | undefined;
  readonly modernOnly?: boolean | undefined;
  /** Writes to the client. An array answers a batch. */
  readonly write: (message: Message | Response[]) => void;
}

/** One client of either era, on a channel that carries whole messages both ways: stdio, HTTP+SSE, or this process. */
export class ClientChannel {
  private readonly conversation: Conversation;
  private readonly modernPeer: Peer = { notify: (notification) => this.send(notification) };
  private session: Session | undefined = undefined;
  private closed = false;
  /** Who is speaking. On HTTP, each POST brings a token and headers of its own. */
  principal: Principal;
  headers: HttpHeaders | undefined = undefined;

  constructor(private readonly options: ChannelOptions) {
    this.conversation = new Conversation(options.dispatcher);
    this.principal = options.principal;
  }

  /** Takes one line or body. What is wrong with it is told to the client. */
  receive(bytes: Bytes): void {
    try {
      this.receiveJson(parseFromClient(bytes));
    } catch (error) {
      if (!(error instanceof BadMessage)) throw error;
      this.send(this.refuse(error));
    }
  }

  /** Throws BadMessage. */
  receiveJson(json: Json): void {
    if (json.type === 'array') {
      this.conversation.batch(this.conversation.unbatch(json), this.origin(this.session), (responses) => {
        if (responses.length > 0) this.send(responses);
      });
      return;
    }
    const message = toClientMessage(json);
    this.options.dispatcher.context.trace?.('client', 'in', message, this.conversation);
    if (message.kind === 'request') this.request(message);
    else this.conversation.accept(message, this.origin(this.session));
  }

  /** The error for a message that could not be read. */
  refuse(bad: BadMessage): Response {
    return this.conversation.refuse(bad);
  }

  send(message: Message | Response[]): void {
    if (this.closed) return;
    const { trace } = this.options.dispatcher.context;
    if (trace) for (const one of [message].flat()) trace('client', 'out', one, this.conversation);
    this.options.write(message);
  }

  /** The client will send no more, but may still read. */
  endInput(): void {
    this.conversation.endAsks(new Failure('unavailable', 'The client has closed its input'));
  }

  close(): void {
    this.closed = true;
    const reason = new Failure('cancelled', 'The client has gone', { mayHaveRun: true });
    this.conversation.end(reason);
    this.session?.closed.fire(reason);
  }

  private readonly answer: Answer = (response) => {
    if (response) this.send(response);
  };

  private origin(session: Session | undefined): Origin {
    const { principal, headers } = this;
    const peer = session?.peer ?? this.modernPeer;
    return { principal, session, peer, headers: session && headers, server: this.options.server };
  }

  private request(request: Request): void {
    const version = metaOf(request.params).get(VERSION);
    const legacy = version === undefined || (this.session !== undefined && LEGACY.includes(version.string ?? ''));
    if (legacy && request.method === 'initialize') this.initialize(request);
    else if (legacy && this.session) this.conversation.request(request, this.origin(this.session), this.answer);
    else if (legacy && request.method === 'ping') this.send(withId(resultResponse({}), request.id));
    else {
      const refusal = refuseMissingMeta(request) ?? refuseUnsupported(request);
      if (refusal) this.send(withId(refusal, request.id));
      else this.conversation.request(request, this.origin(undefined), this.answer);
    }
  }

  private initialize(request: Request): void {
    if (this.options.modernOnly) {
      this.send(refuseHandshake(request));
      return;
    }
    this.session?.closed.fire('The client has opened another session');
    const session: Session = {
      id: newSessionId(this.options.dispatcher.context),
      principal: this.principal,
      peer: this.conversation.peer((message) => this.send(message)),
      closed: new Cancel(),
      asking: this.conversation.asking,
    };
    this.session = session;
    this.conversation.request(request, this.origin(session), (response) => {
      this.answer(response);
      if (response?.result) return;
      session.closed.fire('The handshake failed');
      if (this.session === session) this.session = undefined;
    });
  }
}
