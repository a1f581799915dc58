import { randomUUID } from 'node:crypto';
import { canonical } from '../../json/canonical.js';
import { Json } from '../../json/json.js';
import { Cancel } from '../../protocol/cancel.js';
import { Code } from '../../protocol/errors.js';
import { errorResponse, newNotification, resultResponse } from '../../protocol/message.js';
import { INITIALIZED, LISTS } from '../../protocol/methods.js';
import type { Context, Peer, Session } from '../../protocol/service.js';
import type { Group } from './group.js';
import { Legs } from './legs.js';

/** A client that reconnects finds the servers still running. */
const LINGER = 300_000;
const MAX_LINGERING = 4;

interface Preview {
  readonly key: string;
  readonly legs: Legs;
  readonly users: Set<Legs>;
}

/**
 * Every client lists every server, and calls few of them. So a legacy session reads its lists through a session that
 * it shares with its principal's others of the same handshake, and on which nothing else is ever sent. It gets an
 * instance of a server to itself at its first real request.
 */
export class Previews {
  private readonly byKey = new Map<string, Preview>();
  private readonly byUser = new WeakMap<Legs, Preview>();
  private readonly lingering = new Map<Preview, NodeJS.Timeout>();

  constructor(private readonly group: Group) {}

  /** The legs to list with. The one client of a local outlet has no one to share with. */
  for(user: Legs): Legs {
    return this.group.context.local ? user : (this.byUser.get(user) ?? this.join(user)).legs;
  }

  close(): void {
    for (const preview of this.byKey.values()) this.end(preview);
  }

  private join(user: Legs): Preview {
    const { id, scopes, env } = user.session.principal;
    const key = JSON.stringify([id, scopes, env]) + canonical(user.initialize.params.without(['_meta']));
    const preview = this.byKey.get(key) ?? this.make(key, user, this.group.context);
    clearTimeout(this.lingering.get(preview));
    this.lingering.delete(preview);
    preview.users.add(user);
    this.byUser.set(user, preview);
    user.session.closed.on(() => {
      preview.users.delete(user);
      if (preview.users.size > 0 || preview.legs.session.closed.reason) return;
      this.lingering.set(preview, setTimeout(() => this.end(preview), Math.min(LINGER, this.group.idle)).unref());
      if (this.lingering.size > MAX_LINGERING) this.end(this.lingering.keys().next().value as Preview);
    });
    return preview;
  }

  private make(key: string, first: Legs, { instance }: Context): Preview {
    const users = new Set<Legs>();
    const peerFor = (server: string): Peer => ({
      notify: (notification) => {
        if (!LISTS.some(({ changed }) => changed === notification.method)) return;
        const member = this.group.members.get(server);
        for (const user of users)
          if (user.initialized && member && !user.has(member)) user.session.peer.notify(notification);
      },
      request: async ({ method }) =>
        method === 'ping'
          ? resultResponse(Json.EMPTY)
          : errorResponse(Code.methodNotFound, 'This session only reads lists'),
    });
    const session: Session = {
      id: `${instance}.${randomUUID()}`,
      principal: first.session.principal,
      peer: peerFor(''),
      closed: new Cancel(),
      asking: () => false,
    };
    const preview = { key, users, legs: new Legs(session, first.initialize, peerFor) };
    preview.legs.notify(newNotification(INITIALIZED));
    this.byKey.set(key, preview);
    return preview;
  }

  private end(preview: Preview): void {
    clearTimeout(this.lingering.get(preview));
    this.lingering.delete(preview);
    this.byKey.delete(preview.key);
    preview.legs.session.closed.fire('No one uses this session');
  }
}
