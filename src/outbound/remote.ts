import { Cancel } from '../protocol/cancel.js';
import type { Connector, Link } from '../protocol/link.js';
import type { Notification, Request, Response } from '../protocol/message.js';
import { type Call, type Context, NO_PEER, type Peer } from '../protocol/service.js';
import type { HttpClient } from './http-client.js';
import { ModernHttpLink } from './http-modern.js';
import { SessionLink } from './http-sessions.js';
import { SseLink } from './http-sse.js';

/** A legacy server at a URL: Streamable HTTP, or HTTP+SSE if that is all it takes. `initialize` finds out which. */
class LegacyLink implements Link {
  readonly closed = new Cancel();
  private link: SessionLink | SseLink;
  private readonly follow = this.closed.fire.bind(this.closed);

  constructor(
    private readonly context: Context,
    private readonly client: HttpClient,
  ) {
    this.link = new SessionLink(context, client);
    this.link.closed.on(this.follow);
  }

  get peer(): Peer {
    return this.link.peer;
  }

  set peer(peer: Peer) {
    this.link.peer = peer;
  }

  get stateless(): boolean {
    return this.link instanceof SessionLink && this.link.stateless;
  }

  request(request: Request, call: Call): Promise<Response> {
    return request.method === 'initialize' ? this.initialize(request, call) : this.link.request(request, call);
  }

  notify(notification: Notification): void {
    this.link.notify(notification);
  }

  close(): Promise<void> {
    return this.link.close();
  }

  private async initialize(request: Request, call: Call): Promise<Response> {
    const first = this.link;
    const response = await first.request(request, call);
    if (!(first instanceof SessionLink && first.maybeSse) || this.closed.reason) return response;
    const sse = new SseLink(this.context, this.client);
    sse.peer = first.peer;
    first.peer = NO_PEER;
    this.link = sse;
    sse.closed.on(this.follow);
    return (await call.cancel.race(sse.connect())) ? sse.request(request, call) : response;
  }
}

export function remoteConnector(client: HttpClient, context: Context): Connector {
  return {
    kind: 'remote',
    open: (era) => (era === 'modern' ? new ModernHttpLink(context, client) : new LegacyLink(context, client)),
    close: () => client.close(),
  };
}
