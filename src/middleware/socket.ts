import { isDeepStrictEqual } from 'node:util';
import type { Gate } from '../protocol/exchange.js';
import { type Context, type Middleware, type Service, wrap } from '../protocol/service.js';

/** An opened middleware, with the one gate that it may have. Starting or closing it leaves what is behind it alone. */
interface Layer {
  readonly service: Service;
  readonly gate: Gate | undefined;
}

interface Change {
  readonly socket: Socket;
  readonly options: unknown;
  readonly middleware: Middleware | undefined;
}

/** A place in a chain whose middleware can be replaced while it serves. Calls in flight finish in the old one. */
export class Socket {
  private options: unknown = undefined;
  private middleware: Middleware | undefined = undefined;
  private place: { next: Service; context: Context } | undefined = undefined;
  private layer: Layer | undefined = undefined;
  private started = false;

  /** Makes all of the changes, or rejects and makes none. */
  static async replace(planned: readonly (Change | undefined)[]): Promise<void> {
    const changes = planned.filter((change) => change !== undefined);
    const layers = changes.map(({ socket, middleware }) => socket.layerOf(middleware));
    const starting = layers.map((layer, index) => changes[index]?.socket.started && layer?.service.start());
    // With nothing to wait for, the change is made before the outlet can start.
    const outcomes = starting.some(Boolean) ? await Promise.allSettled(starting) : [];
    const failed = outcomes.find((outcome) => outcome.status === 'rejected');
    const unused = changes.map(({ socket, options, middleware }, index) => {
      // The outlet may have closed meanwhile.
      if (failed || (layers[index] && !socket.place)) return layers[index];
      const old = socket.layer;
      socket.options = options;
      socket.middleware = middleware;
      socket.layer = layers[index];
      return old;
    });
    await Promise.all(unused.map((layer) => layer?.service.close()));
    if (failed) throw failed.reason;
  }

  /** Undefined if `options` are those in force. With no options, the socket is emptied. */
  plan<T>(options: T | undefined, make: (options: T) => Middleware): Change | undefined {
    if (isDeepStrictEqual(options, this.options)) return undefined;
    return { socket: this, options, middleware: options === undefined ? undefined : make(options) };
  }

  open(next: Service, context: Context): Service {
    this.place = { next: wrap(next, { async start() {}, async close() {} }), context };
    this.layer = this.layerOf(this.middleware);
    context.gates.push((exchange) => this.layer?.gate?.(exchange) ?? false);
    return wrap(next, {
      request: (request, call) => (this.layer?.service ?? next).request(request, call),
      notify: (notification, call) => (this.layer?.service ?? next).notify(notification, call),
      start: async () => {
        this.started = true;
        await Promise.all([this.layer?.service.start(), next.start()]);
      },
      close: async () => {
        this.place = undefined;
        await Promise.all([this.layer?.service.close(), next.close()]);
      },
    });
  }

  private layerOf(middleware: Middleware | undefined): Layer | undefined {
    if (!middleware || !this.place) return undefined;
    const { next, context } = this.place;
    const before = context.gates.length;
    const service = middleware(next, context);
    return { service, gate: context.gates.splice(before)[0] };
  }
}
