import { type Exchange, sessionIdOf } from '../protocol/exchange.js';
import type { Request, Response } from '../protocol/message.js';
import { LISTEN, MAY_ASK, nameKey } from '../protocol/methods.js';
import { type Call, type Context, type Middleware, type Send, wrap } from '../protocol/service.js';
import type { TaskStore } from '../stores/task-store.js';
import type { Forwarder } from './forwarder.js';

/** How many open asks are remembered, and for how long, so that a shutdown can wait for their answers. */
const MAX_ASKING = 10_000;
const ASKING_TIME = 60_000;

/** Where what other replicas forward goes. */
export interface Destinations {
  call: Send;
  listen: Send;
  http(exchange: Exchange): void;
}

/** The instance that a session id, task id or `requestState` of ours starts with. */
function ownerOf(name: string | undefined): string | undefined {
  return name && /^([\da-f]{12})\./.exec(name)?.[1];
}

/** Enough to tell one state from another, without pinning the message that it came in. */
function stateKey(state: string): string {
  return structuredClone(state.slice(0, 64));
}

/** Makes an outlet one of several replicas, by two layers around its middleware. Other calls never touch the store. */
export class OutletReplicas {
  /** The outlet sets `call` and `http`. */
  readonly destinations = { http: (exchange: Exchange) => exchange.send(404) } as Destinations;
  private starting: Promise<Forwarder> | undefined = undefined;
  private started: Forwarder | undefined = undefined;
  /** How many calls are in flight that may yet ask. */
  private mayAsk = 0;
  /** When each call that waits for a client's answers was put aside. */
  private readonly asking = new Map<string, number>();

  constructor(
    private readonly url: string,
    private readonly secret: string,
    private readonly context: Context,
  ) {}

  /** Whether a forwarded request is in flight, or a client may still come back with answers, or be asked for some. */
  get busy(): boolean {
    const since = performance.now() - ASKING_TIME;
    return (this.started?.posts ?? 0) + this.mayAsk > 0 || [...this.asking.values()].some((at) => at > since);
  }

  /** Sends each request to the replica that owns what it names. */
  readonly outer: Middleware = (next, context) => {
    const here: Send = (request, call) =>
      call.session || !MAY_ASK.includes(request.method)
        ? next.request(request, call)
        : this.watched(request, next.request(request, call));
    context.gates.push((exchange) => {
      const owner = ownerOf(sessionIdOf(exchange));
      if (owner && owner !== context.instance)
        return this.forwarder().then((forwarder) => forwarder.exchange(owner, exchange));
      // Until we have joined the others, they would take a session or a parked call of ours for a dead replica's.
      return !this.started && this.forwarder().then(() => false);
    });
    return wrap(next, {
      request: (request, call) => this.route(request, call, here),
      start: async () => {
        await Promise.all([this.forwarder(), next.start()]);
      },
      close: async () => {
        await next.close();
        await this.starting?.then(({ mesh }) => mesh.close()).catch(() => {});
      },
    });
  };

  /** Lets listeners hear the changes on every replica. */
  readonly inner: Middleware = (next) => {
    const here: Send = next.request.bind(next);
    this.destinations.listen = here;
    return wrap(next, {
      request: (request, call) =>
        request.method === LISTEN && !call.session
          ? this.forwarder().then(({ changes }) => changes.listen(request, call, here))
          : here(request, call),
    });
  };

  async store(onLoss: () => void): Promise<TaskStore> {
    return (await this.forwarder()).store(onLoss);
  }

  /** What a dead replica owned is answered `here`: a task from the store, and a parked call as unknown. */
  route(request: Request, call: Call, here: Send): Promise<Response> {
    const key = nameKey(request.method) === 'taskId' ? 'taskId' : 'requestState';
    const owner = call.session ? undefined : ownerOf(request.params.get(key)?.string);
    if (!owner || owner === this.context.instance) return here(request, call);
    return this.forwarder().then(
      async (forwarder) => (await forwarder.call(owner, request, call)) ?? here(request, call),
    );
  }

  async retire(): Promise<void> {
    await this.started?.mesh.retire();
  }

  private forwarder(): Promise<Forwarder> {
    this.starting ??= import('./forwarder.js').then(async ({ Forwarder }) => {
      this.started = await Forwarder.start(this.url, this.secret, this.context, this.destinations);
      return this.started;
    });
    return this.starting;
  }

  private async watched(request: Request, answer: Promise<Response>): Promise<Response> {
    this.mayAsk++;
    try {
      return this.noteAsk(request, await answer);
    } finally {
      this.mayAsk--;
    }
  }

  private noteAsk(request: Request, response: Response): Response {
    const answered = request.params.get('requestState')?.string;
    if (answered) this.asking.delete(stateKey(answered));
    const state = response.result?.get('requestState')?.string;
    if (!state || ownerOf(state) !== this.context.instance) return response;
    if (this.asking.size >= MAX_ASKING) this.asking.delete(this.asking.keys().next().value as string);
    this.asking.set(stateKey(state), performance.now());
    return response;
  }
}
