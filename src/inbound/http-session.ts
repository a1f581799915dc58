import { Cancel } from '../protocol/cancel.js';
import type { BadMessage } from '../protocol/decode.js';
import { Failure, type FailureKind } from '../protocol/errors.js';
import type { Exchange } from '../protocol/exchange.js';
import type { Message, Response } from '../protocol/message.js';
import { CANCELLED, LOG } from '../protocol/methods.js';
import type { Peer, Principal, Session } from '../protocol/service.js';
import { LATEST_LEGACY } from '../protocol/versions.js';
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
  readonly buffer = new ReplayBuffer();
  /** When it was first seen with nothing open. */
  idleSince: number | undefined = undefined;
  private readonly standalone = new ResumableStream(this.buffer);
  private readonly posts = new Set<Post>();

  constructor(
    private readonly dispatcher: Dispatcher,
    private readonly replies: Replies,
    readonly principal: Principal,
    readonly server: string | undefined,
  ) {
    this.id = newSessionId(dispatcher.context);
    this.conversation = new Conversation(dispatcher);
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

  /** `onAnswer` sees a single request's response before the client does. */
  post(
    exchange: Exchange,
    body: Message | (Message | BadMessage)[],
    accepts: Accepts,
    onAnswer?: (response: Response | undefined, reply: Reply) => void,
  ): void {
    const post: Post = { reply: new Reply(this.replies, exchange, accepts), stream: undefined };
    const peer = this.conversation.peer((message) => this.send(message, this.posts.has(post) ? post : undefined));
    const { principal, headers } = exchange;
    const origin: Origin = { principal, session: this, peer, headers, server: this.server };
    if (!Array.isArray(body) && body.kind !== 'request') {
      this.conversation.accept(body, origin);
      post.reply.end();
      return;
    }
    // A slow call gets an event id early, so that it can be resumed. The handshake waits: it may fail.
    if (accepts.stream && !onAnswer) {
      this.posts.add(post);
      post.reply.onTick = () => this.streamOf(post);
    }
    if (Array.isArray(body)) this.conversation.batch(body, origin, (responses) => this.finish(post, responses));
    else {
      this.conversation.request(body, origin, (response, failure) => {
        onAnswer?.(response, post.reply);
        this.finish(post, response ?? [], failure);
      });
    }
  }

  /** Throws a Failure if the stream cannot be resumed. */
  get(exchange: Exchange, lastEventId: string | undefined): void {
    const found = lastEventId ? this.buffer.find(lastEventId) : undefined;
    if (lastEventId && !found) throw new Failure('invalid', 'That stream is too old to resume, or never existed');
    const reply = new Reply(this.replies, exchange, { json: false, stream: true });
    reply.onTick = () => {
      if (hasExpired(exchange.principal)) reply.end();
    };
    (found?.[0] ?? this.standalone).attach(reply, this.primes, found?.[1]);
  }

  /** Clients of earlier revisions fail on an event with no data. */
  private get primes(): boolean {
    return (this.conversation.version ?? '') >= LATEST_LEGACY;
  }

  /** A server on stdio does not say which call an ask or a log is for. The client may have no GET stream to take it. */
  private likelyPost(message: Message): Post | undefined {
    if (message.kind === 'notification' && message.method !== LOG && message.method !== CANCELLED) return undefined;
    if (this.posts.size > 1 && this.standalone.connected) return undefined;
    for (const post of this.posts) if (post.stream?.connected ?? !post.reply.ended) return post;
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
    this.dispatcher.context.trace?.('client', 'out', message);
    (post ? this.streamOf(post) : this.standalone).send(message);
  }

  private finish(post: Post, answer: Response | Response[], failure?: Failure): void {
    this.posts.delete(post);
    const { reply, stream } = post;
    if (stream) {
      for (const response of [answer].flat()) {
        this.dispatcher.context.trace?.('client', 'out', response);
        stream.send(response);
      }
      stream.finish();
    } else if (Array.isArray(answer) && answer.length === 0) reply.end();
    else
      reply.respond(
        answer,
        failure && !failure.mayHaveRun && BY_STATUS.includes(failure.kind) ? failure.status : 200,
        failure,
      );
  }
}
