/** Streamable HTTP, revisions 2025-03-26 to 2025-11-25. */
import { Failure } from '../protocol/errors.js';
import { type Exchange, header } from '../protocol/exchange.js';
import type { Request } from '../protocol/message.js';
import { type Principal, sameCaller } from '../protocol/service.js';
import { LEGACY } from '../protocol/versions.js';
import type { Accepts } from './accept.js';
import type { Dispatcher } from './dispatcher.js';
import { HttpSession } from './http-session.js';
import type { Replies } from './reply.js';

export interface SessionLimits {
  /** A session with nothing open for this long is ended. Few clients send DELETE. */
  readonly sessionIdle: number;
  readonly maxSessions: number;
}

/** The same for a session that has ended, never was, or is someone else's. */
export function unknownSession(): Failure {
  return new Failure('not-found', 'Session not found; open a new one with "initialize"');
}

export function tooManySessions(limit: number): Failure {
  const headers = { 'retry-after': '5' };
  return new Failure('overloaded', `All ${limit} sessions are in use (--max-sessions)`, { headers });
}

export class HttpSessions {
  /** Least recently used first. */
  private readonly sessions = new Map<string, HttpSession>();
  private timer: NodeJS.Timeout | undefined = undefined;

  constructor(
    private readonly dispatcher: Dispatcher,
    private readonly replies: Replies,
    private readonly limits: SessionLimits,
  ) {}

  /** Throws a Failure to refuse. */
  open(exchange: Exchange, initialize: Request, server: string | undefined, accepts: Accepts): void {
    if (this.sessions.size >= this.limits.maxSessions) this.endLongestIdle(exchange.principal);
    const session = new HttpSession(this.dispatcher, this.replies, exchange.principal, server);
    this.sessions.set(session.id, session);
    session.closed.on(() => this.sessions.delete(session.id));
    this.timer ??= setInterval(() => this.sweep(), Math.min(10_000, this.limits.sessionIdle / 4)).unref();
    session.open(exchange, initialize, accepts);
  }

  /** The caller's own session. Throws a Failure to refuse. */
  find(exchange: Exchange, id: string, server: string | undefined): HttpSession {
    const session = this.sessions.get(id);
    if (!session || !sameCaller(session.principal, exchange.principal) || session.server !== server)
      throw unknownSession();
    const version = header(exchange.headers, 'mcp-protocol-version');
    if (version !== undefined && version !== session.conversation.version && !LEGACY.includes(version)) {
      throw new Failure(
        'invalid',
        `Unsupported MCP-Protocol-Version; this session uses ${session.conversation.version}`,
      );
    }
    session.idleSince = undefined;
    this.sessions.delete(id);
    this.sessions.set(id, session);
    return session;
  }

  close(): void {
    clearInterval(this.timer);
    for (const session of this.sessions.values()) session.closed.fire('The server is shutting down');
  }

  /** The caller's own go first, so that one who reconnects in a loop does not push everyone else out. */
  private endLongestIdle({ id }: Principal): void {
    let chosen: HttpSession | undefined;
    for (const session of this.sessions.values()) {
      if (session.active) continue;
      if (!chosen || session.principal.id === id) chosen = session;
      if (chosen.principal.id === id) break;
    }
    if (!chosen) throw tooManySessions(this.limits.maxSessions);
    chosen.closed.fire('The session was ended to make room');
  }

  private sweep(): void {
    if (this.sessions.size === 0) {
      clearInterval(this.timer);
      this.timer = undefined;
    }
    const now = performance.now();
    for (const session of this.sessions.values()) {
      session.buffer.expire(now);
      session.idleSince = session.active ? undefined : (session.idleSince ?? now);
      if (now - (session.idleSince ?? now) >= this.limits.sessionIdle) session.closed.fire('The session was idle');
    }
  }
}
