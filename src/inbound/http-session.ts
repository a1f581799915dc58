import { Cancel } from '../protocol/cancel.js';
import { BadMessage } from '../protocol/decode.js';
import { Failure, type FailureKind } from '../protocol/errors.js';
import type { Exchange } from '../protocol/exchange.js';
import type { Message, Request, Response } from '../protocol/message.js';
import { CANCELLED, LOG } from '../protocol/methods.js';
import type { Peer, Principal, Session } from '../protocol/service.js';
import { LATEST_LEGACY } from '../protocol/versions.js';
import { COMMENT } from '../wire/events.js';
import { InFlight } from '../wire/in-flight.js';
import type { Accepts } from './accept.js';
import { Conversation, newSessionId, type Origin } from './conversation.js';
import { type Dispatcher, hasExpired } from './dispatcher.js';
import { ReplayBuffer, ResumableStream } from './replay.js';
import { type Replies, Reply } from './reply.js';

/** The failures that a legacy client acts on by status. A 404 would tell it that its session has ended. */
const BY_STATUS: readonly FailureKind[] = ['unauthenticated', 'forbidden', 'rate-limited', 'overloaded'];

/** A POST whose requests are in flight. It is one JSON reply unless it is slow or has more to carry. */
interface Post {
  readonly reply: Reply;
  stream: ResumableStream | undefined;
}

/** One client's session on legacy Streamable HTTP. A lost connection cancels nothing: the client may resume. */
export class HttpSession implements Session {
  readonly id: string;
  readonly peer: Peer;
  readonly closed = new Cancel();
  readonly asking: () => boolean;
  readonly conversation: Conversation;
  readonly buffer: ReplayBuffer;
  /** When it was first seen with nothing open. */
  idleSince: number | undefined = undefined;
  private readonly standalone: ResumableStream;
  /** Whether the client is `connect`, which can resume for a host of any revision. */
  private isFerry = false;
  private readonly posts = new InFlight<Post, true>();

  constructor(
    private readonly dispatcher: Dispatcher,
    private readonly replies: Replies,
    readonly principal: Principal,
    readonly server: string | undefined,
  ) {
    this.id = newSessionId(dispatcher.context);
    this.buffer = new ReplayBuffer(dispatcher.context.maxMessage);
    this.standalone = new ResumableStream(this.buffer);
    this.conversation = new Conversation(dispatcher, this.id);
    this.asking = this.conversation.asking;
    this.peer = {
      ...this.conversation.peer((message) => this.send(message, this.likelyPost(message))),
      unattributed: this.conversation.peer((message) => this.send(message, undefined)),
    };
    this.closed.on((reason) => {
      this.conversation.end(reason);
      this.standalone.finish();
    });
  }

  get active(): boolean {
    return this.conversation.busy || this.standalone.connected;
  }

  /** Answers `initialize`. Unless that succeeds, the session ends and its id is kept back. */
  open(exchange: Exchange, initialize: Request, accepts: Accepts): void {
    const reply = new Reply(this.replies, exchange, accepts);
    const announce = (): void => {
      reply.onStart = undefined;
      exchange.setHeader('mcp-session-id', this.id);
    };
    // A slow handshake needs keep-alives, and headers cannot follow them.
    reply.onStart = announce;
    reply.onAbort = () => this.closed.fire('The client left during the handshake');
    const post: Post = { reply, stream: undefined };
    this.conversation.request(initialize, this.origin(exchange, post), (response, failure) => {
      if (response?.result) reply.onStart?.();
      reply.onStart = undefined;
      this.finish(post, response ?? [], failure);
      if (!response?.result) this.closed.fire('The handshake failed');
    });
  }

  post(exchange: Exchange, body: Message | (Message | BadMessage)[], accepts: Accepts): void {
    this.isFerry ||= exchange.headers['user-agent']?.includes('mcp-ferry/') ?? false;
    const post: Post = { reply: new Reply(this.replies, exchange, accepts), stream: undefined };
    const origin = this.origin(exchange, post);
    const messages = Array.isArray(body) ? body : [body];
    if (!messages.some((message) => message instanceof BadMessage || message.kind === 'request')) {
      if (Array.isArray(body)) this.conversation.batch(body, origin, () => {});
      else if (body.kind !== 'request') this.conversation.accept(body, origin);
      post.reply.end();
      return;
    }
    // A slow call gets an event id early, so that it can be resumed.
    if (accepts.stream) {
      this.posts.set(post, true);
      post.reply.onTick = this.streamOf.bind(this, post);
    }
    if (Array.isArray(body)) this.conversation.batch(body, origin, (responses) => this.finish(post, responses));
    else if (body.kind === 'request') {
      this.conversation.request(body, origin, (response, failure) => this.finish(post, response ?? [], failure));
    }
  }

  /** Throws a Failure if the stream cannot be resumed. */
  get(exchange: Exchange, lastEventId: string | undefined): void {
    const found = lastEventId ? this.buffer.find(lastEventId) : undefined;
    if (lastEventId && !found) throw new Failure('invalid', 'That stream is too old to resume, or never existed');
    // The standard way to stop an event stream's client from coming back.
    if (found?.[0].endedAt(found[1])) {
      exchange.send(204);
      return;
    }
    const reply = new Reply(this.replies, exchange, { json: false, stream: true });
    reply.onTick = () => {
      if (hasExpired(exchange.principal)) reply.end();
    };
    (found?.[0] ?? this.standalone).attach(reply, this.primes, found?.[1]);
  }

  private origin({ principal, headers }: Exchange, post: Post): Origin {
    const peer = this.conversation.peer((message) => {
      // A response that was cut before its first event can never be resumed.
      const reachable = this.posts.get(post) && (post.stream !== undefined || !post.reply.ended);
      this.send(message, reachable ? post : undefined);
    });
    return { principal, session: this, peer, headers, server: this.server };
  }

  /** Clients of earlier revisions fail on an event with no data. */
  private get primes(): boolean {
    return this.isFerry || (this.conversation.version ?? '') >= LATEST_LEGACY;
  }

  /** A server on stdio does not say which call an ask or a log is for. The client may have no GET stream to take it. */
  private likelyPost(message: Message): Post | undefined {
    if (message.kind === 'notification' && message.method !== LOG && message.method !== CANCELLED) return undefined;
    if (this.posts.size > 1 && this.standalone.connected) return undefined;
    for (const post of this.posts.keys()) if (post.stream?.connected ?? !post.reply.ended) return post;
    return undefined;
  }

  private streamOf(post: Post): ResumableStream {
    if (!post.stream) {
      post.stream = new ResumableStream(this.buffer);
      post.stream.attach(post.reply, this.primes);
    }
    return post.stream;
  }

  private send(message: Message, post: Post | undefined): void {
    if (this.closed.reason) return;
    this.dispatcher.context.trace?.('client', 'out', message, this.id);
    (post ? this.streamOf(post) : this.standalone).send(message);
  }

  private finish(post: Post, answer: Response | Response[], failure?: Failure): void {
    this.posts.delete(post);
    const { reply, stream } = post;
    if (stream) {
      for (const response of [answer].flat()) {
        this.dispatcher.context.trace?.('client', 'out', response, this.id);
        stream.send(response);
      }
      stream.finish();
    } else if (Array.isArray(answer) && answer.length === 0) {
      // A cancelled request has no response, and a 202 is for notifications.
      if (reply.accepts.stream) reply.write(COMMENT);
      reply.end();
    } else {
      const byStatus = failure && !failure.mayHaveRun && BY_STATUS.includes(failure.kind);
      reply.respond(answer, byStatus ? failure.status : 200, failure);
    }
  }
}
