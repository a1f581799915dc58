/** An HTTP server in this process, with the flaws that it is given. With none, it is sound. */
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { MODERN, type RpcMessage } from '../support/wire.js';
import { LEGACY } from './support.js';

const capabilities = { tools: {} };
const serverInfo = { name: 'flawed', version: '1' };
const METADATA = '/.well-known/oauth-protected-resource/mcp';

interface Turn {
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
  readonly message: RpcMessage;
  send(status: number, body?: object): void;
  fail(status: number, code: number, data?: object): void;
}

export class FlawedHttp implements AsyncDisposable {
  url = '';
  /** Each JSON-RPC method that came, or the HTTP method where there was none. */
  readonly seen: string[] = [];
  readonly sessions = new Set<unknown>();
  private readonly server = createServer((request, response) => void this.handle(request, response));
  private events: ServerResponse | undefined = undefined;

  private constructor(private readonly flaws: readonly string[]) {}

  /** `description` is `modern`, `legacy` or `sse`, and then the flaws, with spaces between. */
  static async start(description: string): Promise<FlawedHttp> {
    const flawed = new FlawedHttp(description.split(' '));
    await once(flawed.server.listen(0, '127.0.0.1'), 'listening');
    flawed.url = `http://127.0.0.1:${(flawed.server.address() as AddressInfo).port}/${flawed.has('sse') ? 'sse' : 'mcp'}`;
    return flawed;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.server.close().closeAllConnections();
  }

  private has(flaw: string): boolean {
    return this.flaws.includes(flaw);
  }

  private async handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const message: RpcMessage = JSON.parse((await text(request)) || '{}');
    const send: Turn['send'] = (status, body) => {
      response.writeHead(status, { 'content-type': 'application/json' });
      response.end(body && JSON.stringify({ jsonrpc: '2.0', id: message.id, ...body }));
    };
    const fail: Turn['fail'] = (status, code, data) => send(status, { error: { code, message: 'No', data } });
    const turn = { request, response, message, send, fail };
    this.seen.push(message.method ?? `${request.method}`);
    if (request.headers.origin && !this.has('any-origin')) send(this.has('origin-400') ? 400 : 403);
    else if (this.has('auth') && request.headers.authorization !== 'Bearer right') this.stranger(turn);
    else if (this.has('sse')) this.sse(turn);
    else if (request.url !== '/mcp') send(404);
    else if (this.has('modern')) this.modern(turn);
    else this.legacy(turn);
  }

  private stranger({ request, response, send }: Turn): void {
    if (request.url === METADATA && !this.has('no-document')) {
      const resource = this.has('other-resource') ? `${this.url}-other` : this.url;
      const authorization_servers = this.has('no-issuer') ? [] : [new URL('/issuer', this.url).href];
      if (this.has('html')) response.end('<html>');
      else send(200, { resource, authorization_servers, scopes_supported: ['read'] });
      return;
    }
    const named = this.has('unnamed') ? '' : ` resource_metadata="${new URL(METADATA, this.url)}"`;
    response.setHeader('www-authenticate', `Bearer${named}`);
    send(request.url === '/mcp' ? 401 : 404);
  }

  private stream(response: ServerResponse, first: string): void {
    if (!this.has('no-hint')) response.setHeader('x-accel-buffering', 'no');
    response.writeHead(200, { 'content-type': 'text/event-stream' }).write(first);
  }

  private modern({ request: { method, headers }, response, message, send, fail }: Turn): void {
    if (method !== 'POST') send(this.has(`${method}-404`) ? 404 : 405);
    else if (headers['mcp-protocol-version'] !== MODERN && !this.has('any-version'))
      fail(400, -32022, { supported: [MODERN] });
    else if (headers['mcp-method'] !== message.method && !this.has('any-header'))
      fail(400, this.has('mismatch-32600') ? -32600 : -32020);
    else if (!JSON.stringify(message).includes(`"${headers['mcp-protocol-version']}"`) && !this.has('any-meta'))
      fail(400, -32020);
    else if (message.method === 'prompts/get') {
      if (headers['mcp-name'] === message.params?.name || this.has('any-name')) fail(200, -32602);
      else fail(400, -32020);
    } else if (message.method === 'prompts/list') send(200, { result: { prompts: [] } });
    else if (message.method === 'server/discover')
      send(200, { result: { supportedVersions: [MODERN], capabilities: { ...capabilities, prompts: {} } } });
    else if (message.method === 'tools/list') send(200, { result: { tools: [] } });
    else if (message.method === 'subscriptions/listen') {
      this.stream(response, 'data: {"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged"}\n\n');
    } else fail(this.has('method-200') ? 200 : 404, -32601);
  }

  private result({ method, params }: RpcMessage): object {
    if (method !== 'initialize') return { result: method === 'tools/list' ? { tools: [] } : {} };
    return {
      result: { protocolVersion: this.has('old') ? '2025-03-26' : params?.protocolVersion, capabilities, serverInfo },
    };
  }

  private legacy({ request: { method, headers }, response, message, send, fail }: Turn): void {
    const session = headers['mcp-session-id'];
    if (message.method === 'initialize') {
      response.setHeader('mcp-session-id', `s${this.seen.length}`);
      this.sessions.add(`s${this.seen.length}`);
      send(200, this.result(message));
    } else if (!this.sessions.has(session)) fail(!session || this.has('ended-400') ? 400 : 404, -32000);
    else if (!LEGACY.includes(`${headers['mcp-protocol-version']}`) && !this.has('any-version')) fail(400, -32000);
    else if (method === 'DELETE') send(!this.has('DELETE-404') && this.sessions.delete(session) ? 204 : 404);
    else if (method === 'GET' && this.has('GET-404')) send(404);
    else if (method === 'GET') this.stream(response, ':\n\n');
    else if (message.id === undefined) send(202);
    else send(200, this.result(message));
  }

  private sse({ request: { method, url }, response, message, send }: Turn): void {
    if (method === 'GET' && url === '/sse') {
      this.events = response;
      this.stream(response, 'event: endpoint\ndata: /messages\n\n');
    } else if (url === '/messages') {
      const answer = { jsonrpc: '2.0', id: message.id, ...this.result(message) };
      if (message.id !== undefined) this.events?.write(`data: ${JSON.stringify(answer)}\n\n`);
      send(202);
    } else send(404);
  }
}
