import type { Json } from '../json/json.js';
import { Cancel } from '../protocol/cancel.js';
import { Failure } from '../protocol/errors.js';
import type { Connector, Link } from '../protocol/link.js';
import { newNotification } from '../protocol/message.js';
import { INITIALIZED } from '../protocol/methods.js';
import { type Context, ownCall, type Principal } from '../protocol/service.js';
import type { Era } from '../protocol/versions.js';
import { type Introduction, initializeRequest, NO_ONE, probe, refusedHandshake, type Verdict } from './detect.js';
import { hidingLegacyTasks } from './legacy-tasks.js';
import { ModernOverLegacy } from './modern-over-legacy.js';
import { environmentKey, type Pool } from './pool.js';

/** A child that was started only to be probed is ended, if no modern client comes for it in this time. */
const UNCLAIMED = 60_000;

/** A link that showed the server's era. No client has used it. */
interface Probed {
  readonly link: Link;
  /** Whom it could serve. */
  readonly key: string;
  /** What it answered to `initialize`, if it is legacy. */
  readonly greeting: Json | undefined;
}

/** Knows a server's era, and opens links on which modern clients can be served, whichever it is. */
export class Opener {
  /** Undefined until it is found, and again when the server no longer speaks it. */
  era: Era | undefined = undefined;
  /** What a modern server last said of itself. */
  discovered: Json | undefined = undefined;
  /** Fires when the server turns out to speak the other era, and is then replaced. */
  changed = new Cancel();
  private lastEra: Era | undefined = undefined;
  private readonly detecting = new Map<string, Promise<Era>>();
  private probed: Probed | undefined = undefined;
  private unclaimed: NodeJS.Timeout | undefined = undefined;

  constructor(
    private readonly connector: Connector,
    private readonly pool: Pool,
    private readonly context: Context,
  ) {}

  get closed(): boolean {
    return this.pool.closed;
  }

  /** Asks the server what it speaks. If that takes a handshake, it is made for `client`. Rejects with a Failure. */
  detect(principal: Principal, client = NO_ONE): Promise<Era> {
    const key = this.keyOf(principal);
    const detecting =
      this.detecting.get(key) ??
      this.pool
        .attempt(principal, async (cancel) => {
          const link = await this.probe(principal, client, cancel);
          if (!link) return 'legacy';
          this.keep({ link, key, greeting: undefined });
          return 'modern';
        })
        .finally(() => this.detecting.delete(key));
    this.detecting.set(key, detecting);
    return detecting;
  }

  /** Rejects with a Failure. */
  async open(principal: Principal, client: Introduction): Promise<Link> {
    const probed = this.claim(this.keyOf(principal));
    if (probed) return probed.link;
    return this.pool.attempt(principal, async (cancel) => {
      const handshake = (): Promise<Link> => this.handshake(principal, client, cancel);
      const open = async (): Promise<Link> => (await this.probe(principal, client, cancel)) ?? handshake();
      // A probe costs a remote server little, and may cost a legacy child its life.
      if (this.era !== 'legacy' || this.connector.kind === 'remote') return open();
      return handshake().catch((error) => (this.era === undefined ? open() : Promise.reject(error)));
    });
  }

  private found(era: Era): void {
    const { changed, lastEra = era } = this;
    this.era = era;
    this.lastEra = era;
    if (era === lastEra) return;
    this.changed = new Cancel();
    changed.fire('The server has changed era');
  }

  private keep(probed: Probed): void {
    if (this.probed) this.pool.discard(this.probed.link);
    this.probed = probed;
    const timer = setTimeout(() => this.pool.discard(probed.link), UNCLAIMED).unref();
    this.unclaimed = timer;
    probed.link.closed.on(() => clearTimeout(timer));
  }

  private claim(key: string): Probed | undefined {
    const { probed } = this;
    if (probed?.key !== key || probed.link.closed.reason) return undefined;
    this.probed = undefined;
    clearTimeout(this.unclaimed);
    return probed;
  }

  /** Whom a link could serve before any client has used it. `client` is given for one that has had a handshake. */
  private keyOf(principal: Principal, client?: Introduction): string {
    const { kind } = this.connector;
    const who =
      kind === 'embedded' ? `${principal.id}\n${this.connector.partition?.(principal)}` : environmentKey(principal);
    // A handshake tells the server of its client, so the link is that principal's from then on.
    return client ? `${who}\n${principal.id}\n${client.declared.bytes}\n${client.clientInfo?.bytes}` : who;
  }

  /** Sets the era, and gives a link if that is modern. */
  private async probe(principal: Principal, client: Introduction, cancel: Cancel): Promise<Link | undefined> {
    const { pool } = this;
    const isChild = this.connector.kind === 'process';
    const mayIgnore = isChild && this.era !== 'modern';
    let link = pool.take('modern', principal);
    let verdict: Verdict;
    try {
      verdict = await probe(link, ownCall(principal, cancel), mayIgnore, client);
    } catch (error) {
      const died = isChild && link.closed.reason !== undefined && error instanceof Failure && error.mayHaveRun;
      pool.discard(link);
      if (!died || pool.closed) throw error;
      // Some legacy servers exit at any first message but `initialize`.
      const greeted = await this.greet(principal, client, cancel);
      link = greeted.link;
      verdict = { discovered: undefined, spent: greeted.greeting };
    }
    const { discovered, spent: greeting } = verdict;
    this.found(discovered ? 'modern' : 'legacy');
    this.discovered = discovered;
    if (discovered && !greeting) return link;
    if (greeting && !discovered && client !== NO_ONE) this.keep({ link, key: this.keyOf(principal, client), greeting });
    else if (isChild && !greeting && !principal.env) pool.warm(link);
    // One after the other, for a server that holds a port or a lock.
    else pool.discard(link).then(() => discovered || pool.replenish(principal));
    return discovered && this.probe(principal, client, cancel);
  }

  private async greet(principal: Principal, client: Introduction, cancel: Cancel): Promise<Omit<Probed, 'key'>> {
    const [link, response] = await this.pool.initialize(principal, (fresh) =>
      fresh.request(initializeRequest(client.declared, client.clientInfo), ownCall(principal, cancel)),
    );
    if (response.result) return { link, greeting: response.result };
    this.era = undefined;
    throw refusedHandshake(response);
  }

  private async handshake(principal: Principal, client: Introduction, cancel: Cancel): Promise<Link> {
    const { link, greeting } =
      this.claim(this.keyOf(principal, client)) ?? (await this.greet(principal, client, cancel));
    const result = greeting as Json;
    const translated = new ModernOverLegacy(
      hidingLegacyTasks(link, result),
      { principal, declared: client.declared, result },
      this.context.instance,
    );
    link.notify(newNotification(INITIALIZED));
    return translated;
  }
}
