import { randomBytes } from 'node:crypto';
import type { Address } from './seal.js';
import { Flag, Tunnel } from './tunnel.js';

/** Another replica, and the tunnels between it and this one. */
export class Replica implements Address {
  readonly instance: string;
  readonly publicKey: string;
  /** False once it has gone or begun to refuse new tunnels, and must be looked up anew. */
  reachable = true;
  private readonly tunnels = new Map<string, Tunnel>();
  /** Keeps our tunnels' ids apart from its own. */
  private readonly prefix = randomBytes(6).toString('hex');
  private count = 0;

  /** `publish` says whether it was listening. */
  constructor(
    address: Address,
    readonly key: Buffer,
    private readonly publish: (frame: string) => Promise<boolean>,
  ) {
    this.instance = address.instance;
    this.publicKey = address.publicKey;
  }

  open(): Tunnel {
    return this.add(`${this.prefix}${this.count++}`, true);
  }

  /** `accept` is given each tunnel that it opens. With none, they are refused. */
  receive(frame: string, accept: ((tunnel: Tunnel) => void) | undefined): void {
    const [start = '', id = '', digits] = /^(\S+) (\d+) /.exec(frame) ?? [];
    const flags = Number(digits);
    if (flags & Flag.refuses) this.reachable = false;
    if (flags & Flag.opens) {
      if (accept) accept(this.add(id, false));
      else this.send(id, Flag.refuses, '');
    }
    this.tunnels.get(id)?.receive(flags, frame.slice(start.length));
  }

  /** Breaks every tunnel. */
  drop(): void {
    this.reachable = false;
    for (const tunnel of this.tunnels.values()) tunnel.close('broken');
  }

  private add(id: string, opens: boolean): Tunnel {
    const tunnel = new Tunnel(
      opens,
      (flags, payload) => this.send(id, flags, payload),
      () => this.tunnels.delete(id),
    );
    this.tunnels.set(id, tunnel);
    return tunnel;
  }

  private async send(id: string, flags: number, payload: string): Promise<void> {
    const heard = await this.publish(`${id} ${flags} ${payload}`).catch(() => undefined);
    if (heard) return;
    this.reachable = false;
    this.tunnels.get(id)?.close(heard === false && flags & Flag.opens ? 'undelivered' : 'broken');
  }
}
