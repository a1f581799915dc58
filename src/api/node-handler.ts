import type { IncomingMessage, ServerResponse } from 'node:http';
import { parsedBody } from '../inbound/mounted.js';
import { NodeExchange } from '../inbound/node-exchange.js';
import { ANONYMOUS, type Source } from '../protocol/service.js';
import type { HttpOptions } from './http-outlet.js';
import { type Mounted, mount } from './mount.js';

export interface NodeHandler extends Mounted {
  /** After a body parser, the body is `body` or else `request.body`. The caller is `request.auth`, if it is an AuthInfo. */
  (request: IncomingMessage, response: ServerResponse, body?: unknown): void;
}

/** Offers a source inside a `node:http`, Express or Fastify server, to clients of every revision. */
export function nodeHandler(source: Source, options: HttpOptions = {}): NodeHandler {
  const { handle, controls } = mount(source, options);
  const handler = (
    request: IncomingMessage & { body?: unknown; auth?: unknown },
    response: ServerResponse,
    body?: unknown,
  ): void => {
    // The client may have gone while the application's own middleware ran.
    if (response.destroyed) return;
    // Express passes `next` as the third argument.
    const given = typeof body === 'function' ? undefined : body;
    const read = request.readableDidRead || request.readableEnded ? parsedBody(given ?? request.body) : undefined;
    handle(new NodeExchange(request, response, ANONYMOUS, read), request.socket.remoteAddress ?? '', request.auth);
  };
  return Object.assign(handler, controls);
}
