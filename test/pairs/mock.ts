/** A remote server written by hand, for what an SDK would never do. */
import { once } from 'node:events';
import {
  createServer,
  type IncomingHttpHeaders,
  type RequestListener,
  type Server,
  type ServerResponse,
} from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { type Fields, MODERN, type RpcMessage } from '../support/wire.js';

export interface Seen extends RpcMessage {
  readonly verb: string;
  readonly url: string;
  readonly headers: IncomingHttpHeaders;
}

export class Reply {
  constructor(
    readonly seen: Seen,
    readonly raw: ServerResponse,
  ) {}

  status(status: number, headers: Record<string, string> = {}): true {
    this.raw.writeHead(status, headers).end();
    return true;
  }

  json(body: Fields, status = 200): true {
    this.raw.writeHead(status, { 'content-type': 'application/json' }).end(this.encode(body));
    return true;
  }

  /** Writes to an event stream, and leaves it open. */
  write(events: string): ServerResponse {
    if (!this.raw.headersSent) this.raw.writeHead(200, { 'content-type': 'text/event-stream' });
    this.raw.write(events);
    return this.raw;
  }

  event(body: Fields): ServerResponse {
    return this.write(`data: ${this.encode(body)}\n\n`);
  }

  private encode(body: Fields): string {
    return JSON.stringify({ jsonrpc: '2.0', id: body.method ? undefined : this.seen.id, ...body });
  }
}

/** Answers a request, or gives a falsy value to leave it to the era's usual answers. */
export type Script = (seen: Seen, reply: Reply) => unknown;

const capabilities = { tools: { listChanged: true }, resources: { subscribe: true }, logging: {} };
const serverInfo = { name: 'mock', version: '1' };
export const DONE = { content: [{ type: 'text', text: 'done' }] };

export class Mock implements AsyncDisposable {
  readonly seen: Seen[] = [];
  url = '';
  tools: Fields[] = [];
  /** The legacy sessions that it knows. */
  readonly sessions = new Set<unknown>();
  private readonly server: Server;

  constructor(
    private readonly era: 'modern' | 'legacy',
    public script: Script = () => false,
    make: (listener: RequestListener) => Server = createServer,
  ) {
    this.server = make(async (request, response) => {
      const body = await text(request);
      const seen: Seen = {
        ...JSON.parse(body || '{}'),
        verb: request.method,
        url: request.url,
        headers: request.headers,
      };
      const reply = new Reply(seen, response);
      this.seen.push(seen);
      if (!this.script(seen, reply)) this[this.era](seen, reply);
    });
  }

  get port(): number {
    return (this.server.address() as AddressInfo).port;
  }

  async listen(where: number | string = 0): Promise<this> {
    await once(
      this.server.listen(typeof where === 'string' ? { path: where } : { port: where, host: '127.0.0.1' }),
      'listening',
    );
    this.url = typeof where === 'string' ? `unix://${where}` : `http://127.0.0.1:${this.port}/mcp`;
    return this;
  }

  /** The requests with a JSON-RPC method or an HTTP one. */
  all(method: string): Seen[] {
    return this.seen.filter((seen) => seen.method === method || seen.verb === method);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    const closed = new Promise((resolve) => this.server.close(resolve));
    this.server.closeAllConnections();
    await closed;
  }

  private modern({ method, params, id }: Seen, reply: Reply): unknown {
    const complete = (result: Fields): true =>
      reply.json({ result: { resultType: 'complete', ttlMs: 0, cacheScope: 'private', ...result } });
    if (method === 'server/discover') return complete({ supportedVersions: [MODERN], capabilities });
    if (method === 'tools/list') return complete({ tools: this.tools });
    if (method === 'tools/call') return complete(DONE);
    if (method !== 'subscriptions/listen') {
      return reply.json({ error: { code: -32022, message: 'Modern only', data: { supported: [MODERN] } } }, 400);
    }
    const _meta = { 'io.modelcontextprotocol/subscriptionId': id };
    return reply.event({
      method: 'notifications/subscriptions/acknowledged',
      params: { notifications: params?.notifications, _meta },
    });
  }

  private legacy({ verb, method, params, id, headers }: Seen, reply: Reply): unknown {
    if (method === 'initialize') {
      const session = `session-${this.seen.length}`;
      this.sessions.add(session);
      reply.raw.setHeader('mcp-session-id', session);
      return reply.json({ result: { protocolVersion: params?.protocolVersion, capabilities, serverInfo } });
    }
    if (!this.sessions.has(headers['mcp-session-id'])) return reply.status(headers['mcp-session-id'] ? 404 : 400);
    if (verb === 'GET') return reply.status(405);
    if (id === undefined || method === undefined) return reply.status(202);
    return reply.json({ result: { 'tools/list': { tools: this.tools }, 'tools/call': DONE }[method] ?? {} });
  }
}
