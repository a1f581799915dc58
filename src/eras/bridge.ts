import { setImmediate as nextTurn } from 'node:timers/promises';
import { detach } from '../json/bytes.js';
import { Json } from '../json/json.js';
import { Code, describe } from '../protocol/errors.js';
import type { Connector } from '../protocol/link.js';
import { errorResponse, type Notification, type Request, type Response } from '../protocol/message.js';
import { CLIENT_INFO, metaOf } from '../protocol/meta.js';
import { LISTEN } from '../protocol/methods.js';
import {
  type Call,
  type Context,
  LOCAL,
  type Peer,
  type Principal,
  type Service,
  type Session,
  type Status,
  wrap,
} from '../protocol/service.js';
import { declaredBy, NOTHING, withoutRoots } from './capabilities.js';
import { type Introduction, NO_ONE } from './detect.js';
import { Greeter } from './greeter.js';
import { ModernUpstream, type Shared } from './modern-upstream.js';
import { Opener } from './opener.js';
import { environmentKey, Pool } from './pool.js';
import { listenAcrossEras } from './relisten.js';
import { SessionUpstream } from './session-upstream.js';

export type Isolation = 'session' | 'principal' | 'shared';

export interface BridgeOptions {
  /** Who shares a link. By default each legacy session has its own, and modern callers share by principal. */
  readonly isolate?: Isolation | undefined;
  readonly allowClientRoots?: boolean | undefined;
  /** The most links at once. */
  readonly size?: number | undefined;
  /** Whether an unused child is kept warm for the next client. Default: true. */
  readonly spare?: boolean | undefined;
  /** Milliseconds after which a principal's idle link is ended. */
  readonly idle?: number | undefined;
  /** Wraps every modern request to the server: modern clients' own, and legacy clients' after translation. */
  readonly modern?: ((next: Service, context: Context, kind: Connector['kind']) => Service) | undefined;
  /** Whether a remote that speaks both eras is better reached in the modern one, given its `server/discover`. */
  readonly prefersModern?: ((discovered: Json) => boolean) | undefined;
}

const SIZES: Record<Connector['kind'], number> = { process: 32, embedded: 1000, remote: 20_000 };
const IDLE = 1_800_000;
/** An upstream with no link is forgotten after this long, at the next sweep. One comes after so many new upstreams, too. */
const LINKLESS = { idle: 1000, sweepEvery: 1000 };
/** The least time between two checks of a server that is in trouble. */
const RECHECK = 1000;

/** A server must not get roots from a client that it was told has none. */
function refusingRoots(peer: Peer): Peer {
  return {
    notify: (notification) => peer.notify(notification),
    request: async (ask, cancel) =>
      ask.method === 'roots/list' || !peer.request
        ? errorResponse(Code.methodNotFound, 'Roots are not passed to this server (--allow-client-roots)')
        : peer.request(ask, cancel),
  };
}

/** Makes a Service for clients of both eras out of the links to one server. */
export class Bridge implements Service {
  private readonly shared: Shared;
  private readonly greeter: Greeter;
  private readonly modern: Service;
  private readonly sessions = new WeakMap<Session, SessionUpstream>();
  /** By audience, and then by the capabilities that a legacy server was told. */
  private readonly upstreams = new Map<string, Map<string, ModernUpstream>>();
  private readonly hidesRoots: boolean;
  private sweeper: NodeJS.Timeout | undefined = undefined;
  /** Most calls come from the principal of the one before. */
  private latest: { readonly principal: Principal; readonly audience: string } | undefined = undefined;
  private made = 0;
  private checkedAt = 0;
  private started = false;

  constructor(
    private readonly connector: Connector,
    private readonly context: Context,
    private readonly options: BridgeOptions = {},
  ) {
    const { kind } = connector;
    const { isolate } = options;
    const prefersModern = context.local ? options.prefersModern : undefined;
    const isChild = kind === 'process';
    const keepsSpare = isChild && !context.local && isolate !== 'shared' && options.spare !== false;
    const pool = new Pool(connector, options.size ?? SIZES[kind], keepsSpare);
    this.shared = { kind, context, pool, opener: new Opener(connector, pool, context) };
    this.hidesRoots = isChild && !context.local && !options.allowClientRoots;
    const send = this.modernRequest.bind(this);
    const modern = wrap(this, {
      request: (request, call) =>
        request.method === LISTEN ? listenAcrossEras(request, call, this.shared.opener, send) : send(request, call),
      notify: (notification, call) => {
        for (const upstream of this.upstreams.get(this.audienceOf(call.principal))?.values() ?? [])
          upstream.slot.notify(notification);
      },
      close: async () => {},
    });
    this.modern = options.modern?.(modern, context, kind) ?? modern;
    const translates = isolate === 'principal' || isolate === 'shared';
    this.greeter = new Greeter(this.shared, this.modern, { translates, prefersModern });
  }

  request(given: Request, call: Call): Promise<Response> {
    const request = this.hidesRoots ? withoutRoots(given) : given;
    const { session } = call;
    if (!session) return this.modern.request(request, call);
    const upstream = this.sessions.get(session);
    if (upstream && request.method !== 'initialize') return upstream.request(request, call);
    if (upstream || request.method !== 'initialize') {
      return Promise.resolve(errorResponse(Code.invalidRequest, 'A session opens with "initialize", once'));
    }
    const seen = this.hidesRoots ? { ...session, peer: refusingRoots(session.peer) } : session;
    const opened = new SessionUpstream(
      seen,
      (current, tenant) => this.greeter.greet(current, request, tenant),
      this.shared.pool,
      this.context.log,
    );
    this.sessions.set(session, opened);
    return opened.start(call);
  }

  notify(notification: Notification, call: Call): void {
    if (this.hidesRoots && notification.method === 'notifications/roots/list_changed') return;
    if (call.session) this.sessions.get(call.session)?.notify(notification);
    else this.modern.notify(notification, call);
  }

  async start(): Promise<void> {
    const { pool, opener } = this.shared;
    const { kind } = this.connector;
    if (kind === 'process' && this.context.local) {
      // The one client's first message picks the era. A command that cannot be spawned says so within a turn.
      const spare = pool.warm();
      await nextTurn();
      if (spare?.closed.reason) throw spare.closed.reason;
    } else if (kind === 'process') await opener.detect(LOCAL);
    else if (kind === 'remote' && !this.context.local) {
      // A remote that is down may come up.
      await opener.detect(LOCAL).catch((error) => pool.closed || this.context.log.warn(describe(error)));
    }
    this.started = true;
  }

  status(): Status {
    const { pool, opener } = this.shared;
    // A factory in this process that fails for one caller says nothing of the others.
    if (pool.trouble && this.connector.kind !== 'embedded') {
      if (pool.trouble.kind === 'unavailable' || pool.trouble.kind === 'timeout') this.recheck();
      return { ready: false, reason: pool.trouble.message };
    }
    return this.started || opener.era ? { ready: true } : { ready: false, reason: 'Starting' };
  }

  hasServer(): boolean {
    return false;
  }

  async close(): Promise<void> {
    clearInterval(this.sweeper);
    await this.modern.close();
    for (const group of this.upstreams.values()) for (const upstream of group.values()) upstream.close();
    await this.shared.pool.close();
  }

  /** A load balancer sends no calls to a server that is not ready, so no call would find out that it is back. */
  private recheck(): void {
    if (performance.now() < this.checkedAt + RECHECK) return;
    this.checkedAt = performance.now();
    this.shared.opener.detect(LOCAL).catch((error) => this.context.log.debug(describe(error)));
  }

  private isShared(principal: Principal): boolean {
    return this.options.isolate === 'shared' || principal.anonymous === true;
  }

  private audienceOf(principal: Principal): string {
    const who = this.isShared(principal) ? '' : principal.id;
    if (!principal.env && !this.connector.partition) return who;
    if (this.latest?.principal !== principal) {
      const audience = JSON.stringify([who, environmentKey(principal), this.connector.partition?.(principal)]);
      this.latest = { principal, audience };
    }
    return this.latest.audience;
  }

  private modernRequest(request: Request, call: Call): Promise<Response> {
    const { opener } = this.shared;
    if (opener.era) return this.upstreamFor(request, call).request(request, call);
    return call.cancel
      .race(opener.detect(call.principal, this.introduce(request, call.principal)))
      .then(() => this.upstreamFor(request, call).request(request, call));
  }

  private introduce(request: Request, principal: Principal): Introduction {
    if (this.isShared(principal)) return NO_ONE;
    const info = metaOf(request.params).get(CLIENT_INFO);
    return {
      declared: (this.shared.opener.era === 'modern' ? NOTHING : declaredBy(request)).capabilities,
      clientInfo: info?.get('name')?.string && info.get('version')?.string ? Json.raw(detach(info.bytes)) : undefined,
    };
  }

  private upstreamFor(request: Request, { principal }: Call): ModernUpstream {
    const shared = this.isShared(principal);
    const audience = this.audienceOf(principal);
    const modern = this.shared.opener.era === 'modern';
    const key = modern || shared ? NOTHING.key : declaredBy(request).key;
    const group = this.upstreams.get(audience) ?? new Map<string, ModernUpstream>();
    const known = group.get(key);
    if (known) return known;
    const upstream = new ModernUpstream(this.shared, { ...this.introduce(request, principal), principal, shared });
    this.upstreams.set(audience, group.set(key, upstream));
    const idle = this.context.local ? Infinity : (this.options.idle ?? IDLE);
    if (!this.context.local) this.sweeper ??= setInterval(() => this.sweep(idle), Math.min(60_000, idle / 4)).unref();
    if (++this.made % LINKLESS.sweepEvery === 0) setImmediate(() => this.sweep(idle));
    return upstream;
  }

  /** Only here is an upstream forgotten: one that is in use keeps its name, so no audience ever has two. */
  private sweep(idle: number): void {
    const now = performance.now();
    for (const [audience, group] of this.upstreams) {
      for (const [key, upstream] of group) {
        const { link, idleSince = now } = upstream.slot;
        if (now - idleSince <= (link ? idle : LINKLESS.idle)) continue;
        upstream.close();
        group.delete(key);
      }
      if (group.size === 0) this.upstreams.delete(audience);
    }
  }
}
