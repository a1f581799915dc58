/** Replicas find each other in the store and talk over its channels, so none needs another's address. */
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, Failure } from '../protocol/errors.js';
import type { Context } from '../protocol/service.js';
import { connectRedis, gathering, type Redis, storeDown } from '../stores/redis.js';
import { Replica } from './replica.js';
import { type Address, Identity, senderOf } from './seal.js';
import type { Tunnel } from './tunnel.js';

const BEAT = 1000;
/** A replica that has not renewed its card for this long is dead. */
const LEASE = 6000;
/** After the store was away, the others have this long to come back before a missing card means death. */
const GRACE = 4000;
/** The card of a replica that has shut down. */
const RETIRED = 'retired';
const MEMBERS = 'ferry:replicas';
/** Takes a replica off the list if it has no card. Each beat tries one, which keeps the list short. */
const FORGET = `if redis.call('EXISTS', KEYS[2]) == 0 then redis.call('SREM', KEYS[1], ARGV[1]) end`;

const cardKey = (instance: string): string => `ferry:replica:${instance}`;
const channelOf = ({ publicKey }: Address): string => `ferry:to:${publicKey}`;

/**
 * This replica's place among the others. Whenever a frame may have been lost, it joins again under a new key, which
 * breaks its tunnels on both sides: none ever goes on with a gap.
 */
export class Mesh {
  /** Given each tunnel that another replica opens. */
  accept: ((tunnel: Tunnel) => void) | undefined = undefined;
  /** Called each time that it has joined. The store may have lost what it held. */
  readonly onJoined = new Set<() => void>();
  private identity: Identity | undefined = undefined;
  private joinedAt = Infinity;
  private beating: Promise<void> | undefined = undefined;
  private retired = false;
  private trouble = '';
  private readonly byKey = new Map<string, Replica>();
  private readonly byInstance = new Map<string, Replica>();
  private readonly locating = new Map<string, Promise<Replica | undefined>>();
  private readonly timer = setInterval(() => this.beat(), BEAT).unref();

  private constructor(
    readonly redis: Redis,
    private readonly inbox: Redis,
    private readonly secret: string,
    private readonly context: Context,
  ) {
    for (const client of [redis, inbox]) client.on('close', () => this.reset()).on('ready', () => this.beat());
    inbox.on('messageBuffer', (_channel: Buffer, frame: Buffer) => this.receive(frame));
  }

  /** Resolves even if the store is down; it then joins when it can. */
  static async join(url: string, secret: string, context: Context): Promise<Mesh> {
    const [redis, inbox] = await Promise.all([connectRedis(url, context.log), connectRedis(url)]);
    const mesh = new Mesh(redis, inbox, secret, context);
    await mesh.beat();
    return mesh;
  }

  /** Undefined if it is dead. While that is in doubt, waits a few seconds. Rejects with a Failure. */
  async locate(instance: string): Promise<Replica | undefined> {
    const known = this.byInstance.get(instance);
    if (known?.reachable) return known;
    const locating = this.locating.get(instance) ?? this.search(instance).finally(() => this.locating.delete(instance));
    this.locating.set(instance, locating);
    return locating;
  }

  /** The other replicas that can be reached now. */
  async others(): Promise<Replica[]> {
    const instances = (await this.redis.smembers(MEMBERS)).filter((instance) => instance !== this.context.instance);
    const found = instances.map(async (instance) => {
      const known = this.byInstance.get(instance);
      const replica = known?.reachable ? known : await this.look(instance).catch(() => undefined);
      return replica instanceof Replica ? [replica] : [];
    });
    return (await Promise.all(found)).flat();
  }

  /** Tells the others that its sessions and tasks are over. Open tunnels go on. */
  async retire(): Promise<void> {
    if (this.retired) return;
    this.retired = true;
    const { instance } = this.context;
    const told = [this.redis.set(cardKey(instance), RETIRED, 'PX', 10 * LEASE), this.redis.srem(MEMBERS, instance)];
    await Promise.allSettled(told);
  }

  async close(): Promise<void> {
    clearInterval(this.timer);
    await this.retire();
    // Each frame that the store took for us is answered before we go.
    await this.inbox.unsubscribe().catch(() => {});
    await this.redis.ping().catch(() => {});
    this.reset();
    this.inbox.disconnect();
    this.redis.disconnect();
  }

  private async search(instance: string): Promise<Replica | undefined> {
    const deadline = performance.now() + LEASE + 2 * BEAT;
    while (performance.now() < deadline) {
      const found = await this.look(instance).catch((error) => {
        throw error instanceof Failure ? error : storeDown(error);
      });
      if (found !== 'doubt') return found;
      await sleep(100);
    }
    throw storeDown();
  }

  private async look(instance: string): Promise<Replica | 'doubt' | undefined> {
    const { identity, redis } = this;
    const card = await redis.get(cardKey(instance));
    if (card === RETIRED) return undefined;
    if (!identity || identity !== this.identity || this.joinedAt === Infinity) return 'doubt';
    if (card === null) return performance.now() - this.joinedAt < GRACE ? 'doubt' : undefined;
    const publicKey = card.split(' ')[0] as string;
    const address = { instance, publicKey };
    if (card !== identity.cardOf(address)) {
      const reason = 'The replica that has this runs with another MCP_FERRY_REPLICA_SECRET, or another version';
      this.warn(reason);
      throw new Failure('overloaded', reason);
    }
    const [, listeners] = await redis.pubsub('NUMSUB', channelOf(address));
    if (!listeners || identity !== this.identity) return 'doubt';
    const replica = this.byKey.get(publicKey) ?? this.meet(identity, address, identity.keyFor(publicKey));
    replica.reachable = true;
    return replica;
  }

  private meet(identity: Identity, address: Address, key: Buffer): Replica {
    const replica = new Replica(address, key, async (frame) => {
      if (identity !== this.identity) return false;
      try {
        return (await gathering(this.redis).publish(channelOf(address), identity.seal(key, frame))) > 0;
      } catch (error) {
        if (identity === this.identity) this.reset();
        throw error;
      }
    });
    this.byKey.set(address.publicKey, replica);
    this.byInstance.set(address.instance, replica);
    return replica;
  }

  private receive(frame: Buffer): void {
    const { identity } = this;
    if (!identity) return;
    try {
      const sender = senderOf(frame);
      const known = this.byKey.get(sender.publicKey);
      const key = known?.key ?? identity.keyFor(sender.publicKey);
      const text = identity.open(key, frame);
      (known ?? this.meet(identity, sender, key)).receive(text, this.retired ? undefined : this.accept);
    } catch (error) {
      this.warn(`A message from the store was dropped: ${describe(error)}`);
    }
  }

  private reset(): void {
    const replicas = [...this.byKey.values()];
    if (this.identity) this.inbox.unsubscribe(channelOf(this.identity)).catch(() => {});
    this.identity = undefined;
    this.joinedAt = Infinity;
    this.byKey.clear();
    this.byInstance.clear();
    for (const replica of replicas) replica.drop();
  }

  private warn(trouble: string): void {
    if (trouble !== this.trouble) this.context.log.warn(trouble);
    this.trouble = trouble;
  }

  private async beat(): Promise<void> {
    if (this.retired || this.redis.status !== 'ready' || this.inbox.status !== 'ready') return;
    this.beating ??= this.renew()
      .then((kept) => (kept ? undefined : this.enter()))
      .catch((error) => {
        if (!this.retired) this.warn(`This replica cannot keep its place in the store: ${describe(error)}`);
        if (this.joinedAt === Infinity) this.reset();
      })
      .finally(() => {
        this.beating = undefined;
      });
    await this.beating;
  }

  private async enter(): Promise<void> {
    this.reset();
    const identity = new Identity(this.context.instance, this.secret);
    this.identity = identity;
    await this.inbox.subscribe(channelOf(identity));
    if (this.retired) return;
    await Promise.all([
      this.redis.set(cardKey(identity.instance), identity.card, 'PX', LEASE),
      this.redis.sadd(MEMBERS, identity.instance),
    ]);
    if (identity !== this.identity) return;
    this.joinedAt = performance.now();
    for (const listener of this.onJoined) listener();
  }

  /** Says whether our card was still there, and drops the replicas whose own is not. */
  private async renew(): Promise<boolean> {
    const { redis, identity } = this;
    if (!identity) return false;
    const known = [...this.byKey.values()];
    const [kept, someone, cards, counts] = await Promise.all([
      redis.pexpire(cardKey(identity.instance), LEASE),
      redis.srandmember(MEMBERS),
      known.length > 0 ? redis.mget(known.map((replica) => cardKey(replica.instance))) : [],
      known.length > 0 ? redis.pubsub('NUMSUB', ...known.map(channelOf)) : [],
    ]);
    // This brings in the last frames of a replica that has gone, and shows an inbox that was dropped in silence.
    await this.inbox.ping();
    for (const [index, replica] of known.entries()) {
      const card = cards[index];
      if (counts[2 * index + 1] && (card === RETIRED || card?.startsWith(replica.publicKey))) continue;
      this.byKey.delete(replica.publicKey);
      if (this.byInstance.get(replica.instance) === replica) this.byInstance.delete(replica.instance);
      replica.drop();
    }
    if (someone) await redis.eval(FORGET, 2, MEMBERS, cardKey(someone), someone);
    return kept === 1;
  }
}
