import { setTimeout as sleep } from 'node:timers/promises';
import type { Bytes } from '../json/bytes.js';
import { Failure } from '../protocol/errors.js';
import type { Exchange } from '../protocol/exchange.js';
import type { Request, Response } from '../protocol/message.js';
import type { Call, Context } from '../protocol/service.js';
import { GET } from '../protocol/tasks.js';
import { RedisTasks } from '../stores/redis-tasks.js';
import type { TaskStore } from '../stores/task-store.js';
import { type CallHead, sendCall, serveCall } from './calls.js';
import { Changes } from './changes.js';
import { ForwardedExchange, type RequestHead, sendExchange } from './exchanges.js';
import { Mesh } from './mesh.js';
import type { Destinations } from './outlet-replicas.js';
import { splitHead, type Tunnel } from './tunnel.js';

/** How often a request is offered to a replica that is on its way out or back in. */
const TRIES = 5;

/** Takes requests to the replica that owns what they name, and serves those that come from others. */
export class Forwarder {
  readonly changes: Changes;
  /** How many POSTs of sessions are waiting on other replicas. */
  posts = 0;

  private constructor(
    readonly mesh: Mesh,
    private readonly context: Context,
    destinations: Destinations,
  ) {
    this.changes = new Changes(mesh);
    mesh.accept = (tunnel) => {
      tunnel.onMessage = (message) => {
        const [head, body] = splitHead<CallHead | RequestHead>(message);
        if (head.kind === 'http') destinations.http(new ForwardedExchange(tunnel, head, body));
        else serveCall(tunnel, head, body, destinations[head.kind]);
      };
    };
  }

  static async start(url: string, secret: string, context: Context, destinations: Destinations): Promise<Forwarder> {
    return new Forwarder(await Mesh.join(url, secret, context), context, destinations);
  }

  store(onLoss: () => void): TaskStore {
    const { mesh, context } = this;
    mesh.onJoined.add(onLoss);
    return new RedisTasks(mesh.redis, async (owner) => owner === context.instance || !!(await mesh.locate(owner)));
  }

  /** Undefined if the owner is dead. Rejects with a Failure. */
  call(owner: string, request: Request, call: Call): Promise<Response | undefined> {
    const send = (tunnel: Tunnel): Promise<Response | undefined> =>
      sendCall(tunnel, 'call', request, call).catch((error) => {
        if (request.method !== GET || !error.mayHaveRun || call.cancel.reason) throw error;
        return undefined;
      });
    return call.cancel.race(this.deliver(owner, send));
  }

  /** As a Gate. A dead owner's session is left to this replica, which does not know it. */
  async exchange(owner: string, exchange: Exchange): Promise<boolean> {
    const isPost = exchange.method === 'POST';
    let gone = false;
    exchange.onAbort = () => {
      gone = true;
    };
    if (isPost) this.posts++;
    try {
      const body = isPost
        ? await new Promise<Bytes | Failure>((done) => exchange.read(this.context.maxMessage, done))
        : ('' as Bytes);
      if (body instanceof Failure) throw body;
      const send = async (tunnel: Tunnel): Promise<true | undefined> => {
        if (gone) tunnel.destroy();
        return gone || (await sendExchange(tunnel, exchange, body)) || undefined;
      };
      return (await this.deliver(owner, send)) ?? false;
    } finally {
      if (isPost) this.posts--;
    }
  }

  /** `send` gives undefined if it is safe to try again. */
  private async deliver<T>(owner: string, send: (tunnel: Tunnel) => Promise<T | undefined>): Promise<T | undefined> {
    for (let tries = 0; tries < TRIES; tries++) {
      const replica = await this.mesh.locate(owner);
      if (!replica) return undefined;
      const answer = await send(replica.open());
      if (answer !== undefined) return answer;
      await sleep(tries * 100);
    }
    throw new Failure('overloaded', 'The replica that has this cannot be reached', { headers: { 'retry-after': '1' } });
  }
}
