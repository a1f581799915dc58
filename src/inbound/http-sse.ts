/** HTTP+SSE, revision 2024-11-05. A session lasts as long as its stream. */

import { type Exchange, sessionIdOf } from '../protocol/exchange.js';
import { encodeAll } from '../protocol/message.js';
import { type Principal, sameCaller } from '../protocol/service.js';
import { event } from '../wire/events.js';
import { ClientChannel } from './channel.js';
import { newSessionId } from './conversation.js';
import { type Dispatcher, hasExpired } from './dispatcher.js';
import { tooManySessions, unknownSession } from './http-sessions.js';
import { type Replies, Reply } from './reply.js';

interface Stream {
  readonly channel: ClientChannel;
  readonly owner: Principal;
  readonly end: () => void;
}

export class SseSessions {
  private readonly streams = new Map<string, Stream>();

  constructor(
    private readonly dispatcher: Dispatcher,
    private readonly replies: Replies,
    private readonly maxSessions: number,
  ) {}

  /** Throws a Failure to refuse. */
  open(exchange: Exchange, server: string | undefined): void {
    if (this.streams.size >= this.maxSessions) throw tooManySessions(this.maxSessions);
    const { dispatcher } = this;
    const { principal } = exchange;
    const id = newSessionId(dispatcher.context);
    // Every response shares this stream, so it has room for a large one to wait behind another.
    const reply = new Reply(this.replies, exchange, { json: false, stream: true }, dispatcher.context.maxMessage);
    const channel = new ClientChannel({
      dispatcher,
      principal,
      server,
      write: (message) => reply.write(event(encodeAll(message)), Array.isArray(message) ? undefined : message),
    });
    const end = (): void => {
      this.streams.delete(id);
      channel.close();
      reply.end();
    };
    reply.onAbort = end;
    reply.onTick = () => {
      if (hasExpired(principal)) end();
    };
    this.streams.set(id, { channel, owner: principal, end });
    // Relative, so that it holds behind a proxy that adds a prefix.
    const up = /\/sse\/(?:\?|$)/.test(exchange.url) ? '../' : '';
    reply.write(event(`${up}messages?sessionId=${id}`, undefined, 'endpoint'));
  }

  /** The caller's own channel, set to speak as this exchange. Throws a Failure to refuse. */
  find(exchange: Exchange): ClientChannel {
    const stream = this.streams.get(sessionIdOf(exchange) ?? '');
    if (!stream || !sameCaller(stream.owner, exchange.principal)) throw unknownSession();
    stream.channel.principal = exchange.principal;
    stream.channel.headers = exchange.headers;
    return stream.channel;
  }

  close(): void {
    for (const stream of this.streams.values()) stream.end();
  }
}
