import { Json } from '../json/json.js';
import { Cancel } from '../protocol/cancel.js';
import { Failure } from '../protocol/errors.js';
import type { Connector, Link } from '../protocol/link.js';
import { newNotification } from '../protocol/message.js';
import { INITIALIZED } from '../protocol/methods.js';
import { type Context, ownCall, type Principal } from '../protocol/service.js';
import type { Era } from '../protocol/versions.js';
import { hidingLegacyTasks } from '../tasks/legacy-tasks.js';
import { initializeRequest, probe, refusedHandshake } from './detect.js';
import { ModernOverLegacy } from './modern-over-legacy.js';
import { environmentKey, type Pool } from './pool.js';

/** A child that was started only to be probed is ended, if no modern client comes for it in this time. */
const UNCLAIMED = 60_000;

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
  /** The link that showed the server to be modern, and whom it could serve. No client has used it. */
  private probed: { link: Link; key: string } | undefined = undefined;
  /** Whether the pool's spare is the child that showed the server to be legacy. */
  private spareProbed = false;

  constructor(
    private readonly connector: Connector,
    private readonly pool: Pool,
    private readonly context: Context,
  ) {}

  /** Asks the server what it speaks. Rejects with a Failure. */
  detect(principal: Principal): Promise<Era> {
    const key = this.keyOf(principal);
    const detecting =
      this.detecting.get(key) ??
      this.pool
        .attempt(principal, async (cancel) => {
          const link = await this.probe(principal, cancel);
          if (!link) return 'legacy';
          this.keep(link, key);
          return 'modern';
        })
        .finally(() => this.detecting.delete(key));
    this.detecting.set(key, detecting);
    return detecting;
  }

  /** `declared` and `clientInfo` go into the handshake, if the server needs one. Rejects with a Failure. */
  async open(principal: Principal, declared: Json, clientInfo: Json | undefined): Promise<Link> {
    const { probed } = this;
    if (probed?.key === this.keyOf(principal) && !probed.link.closed.reason) {
      this.probed = undefined;
      return probed.link;
    }
    return this.pool.attempt(principal, async (cancel) => {
      // A probe costs a remote server little, and may cost a legacy child its life.
      const assumed = this.era === 'legacy' && this.connector.kind !== 'remote';
      const handshake = (): Promise<Link> => this.handshake(principal, declared, clientInfo, cancel);
      const open = async (): Promise<Link> => (await this.probe(principal, cancel)) ?? handshake();
      if (!assumed) return open();
      const probed = this.spareProbed;
      this.spareProbed = false;
      return handshake().catch((error) => {
        if (this.era === undefined) return open();
        // Some legacy servers answer the probe, and only then exit.
        if (probed && !cancel.reason) return handshake();
        throw error;
      });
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

  private keep(link: Link, key: string): void {
    if (this.probed) this.pool.discard(this.probed.link);
    this.probed = { link, key };
    setTimeout(() => {
      if (this.probed?.link !== link) return;
      this.probed = undefined;
      this.pool.discard(link);
    }, UNCLAIMED).unref();
  }

  /** Whom a link could serve before any client has used it. */
  private keyOf(principal: Principal): string {
    return this.connector.kind === 'embedded'
      ? `${principal.id}\n${this.connector.partition?.(principal)}`
      : environmentKey(principal);
  }

  /** Sets the era, and gives a link if that is modern. */
  private async probe(principal: Principal, cancel: Cancel): Promise<Link | undefined> {
    const { pool } = this;
    const isChild = this.connector.kind === 'process';
    const link = pool.take('modern', principal);
    try {
      const { discovered, spent } = await probe(link, ownCall(principal, cancel), isChild && this.era !== 'modern');
      this.found(discovered ? 'modern' : 'legacy');
      this.discovered = discovered;
      if (discovered && !spent) return link;
      this.spareProbed = isChild && !spent && !principal.env;
      if (this.spareProbed) pool.warm(link);
      else pool.discard(link);
      return discovered && (await this.probe(principal, cancel));
    } catch (error) {
      const died = isChild && link.closed.reason !== undefined && error instanceof Failure && error.mayHaveRun;
      pool.discard(link);
      if (!died || pool.closed) throw error;
      // Some legacy servers exit at any first message but `initialize`.
      pool.discard(await this.handshake(principal, Json.EMPTY, undefined, cancel));
      this.found('legacy');
      return undefined;
    }
  }

  private async handshake(
    principal: Principal,
    declared: Json,
    clientInfo: Json | undefined,
    cancel: Cancel,
  ): Promise<Link> {
    const link = this.pool.take('legacy', principal);
    try {
      const response = await link.request(initializeRequest(declared, clientInfo), ownCall(principal, cancel));
      const { result } = response;
      if (!result) {
        this.era = undefined;
        throw refusedHandshake(response);
      }
      const translated = new ModernOverLegacy(
        hidingLegacyTasks(link, result),
        { principal, declared, result },
        this.context.instance,
      );
      link.notify(newNotification(INITIALIZED));
      return translated;
    } catch (error) {
      this.pool.discard(link);
      throw error;
    }
  }
}
