/** A legacy Streamable HTTP client by hand. */
import { answer, type Fields, type RpcMessage } from './wire.js';

export interface StreamEvent {
  id?: string;
  event?: string;
  data?: string;
  message?: RpcMessage;
}

export function rpc(id: number | string | undefined, method: string, params?: Fields): Fields {
  return { jsonrpc: '2.0', id, method, params };
}

export function initialize(protocolVersion: string, capabilities: Fields = {}): Fields {
  return rpc(0, 'initialize', { protocolVersion, capabilities, clientInfo: { name: 'test', version: '1' } });
}

export function toolCall(id: number | string, name: string, args: Fields = {}, progressToken?: unknown): Fields {
  return rpc(id, 'tools/call', { name, arguments: args, _meta: { progressToken } });
}

/** Each event of a stream. A comment is an event with no fields. Returning early cuts the connection. */
export async function* events(response: Response): AsyncGenerator<StreamEvent, undefined> {
  let pending = '';
  for await (const text of (response.body as ReadableStream<Uint8Array>).pipeThrough(new TextDecoderStream())) {
    const blocks = (pending + text).split('\n\n');
    pending = blocks.pop() as string;
    for (const block of blocks) {
      const event: StreamEvent = Object.fromEntries(
        [...block.matchAll(/^(\w+): ?(.*)$/gm)].map((match) => match.slice(1)),
      );
      yield event.data?.match(/^[[{]/) ? { ...event, message: JSON.parse(event.data) } : event;
    }
  }
}

/** The next event that has the given field. */
export async function nextWith(stream: AsyncGenerator<StreamEvent>, field: keyof StreamEvent): Promise<StreamEvent> {
  for (;;) {
    const { done, value } = await stream.next();
    if (done) throw new Error(`The stream ended before an event with ${field}`);
    if (value[field] !== undefined) return value;
  }
}

export async function all<T>(items: AsyncIterable<T>): Promise<T[]> {
  const list: T[] = [];
  for await (const item of items) list.push(item);
  return list;
}

export class WireSession implements AsyncDisposable {
  /** `headers` go with every request. */
  constructor(
    readonly url: string,
    readonly headers: Record<string, string> = {},
  ) {}

  /** Does the handshake. Revisions before 2025-06-18 send no version header. */
  static async open(
    url: string,
    version = '2025-11-25',
    capabilities: Fields = {},
    headers = {},
  ): Promise<WireSession> {
    const session = new WireSession(url, { ...headers });
    const response = await session.post(initialize(version, capabilities));
    const { result, error } = await answer(response);
    if (result?.protocolVersion !== version)
      throw new Error(`The handshake failed: ${JSON.stringify(error ?? result)}`);
    session.headers['mcp-session-id'] = response.headers.get('mcp-session-id') as string;
    if (version >= '2025-06-18') session.headers['mcp-protocol-version'] = version;
    await session.post(rpc(undefined, 'notifications/initialized'));
    return session;
  }

  post(body: unknown, headers: Record<string, string> = {}, signal?: AbortSignal): Promise<Response> {
    const content = { 'content-type': 'application/json', accept: 'application/json, text/event-stream' };
    const init = { method: 'POST', headers: { ...content, ...this.headers, ...headers }, signal };
    return fetch(this.url, { ...init, body: JSON.stringify(body) });
  }

  /** The text of a tool's result. */
  async call(name: string, args: Fields = {}): Promise<string> {
    const { result, error } = await answer(this.post(toolCall(`${name}-call`, name, args)));
    if (error) throw new Error(error.message);
    return result?.content?.[0]?.text as string;
  }

  get(lastEventId?: string): Promise<Response> {
    const resuming = lastEventId === undefined ? undefined : { 'last-event-id': lastEventId };
    return fetch(this.url, { headers: { accept: 'text/event-stream', ...this.headers, ...resuming } });
  }

  delete(): Promise<Response> {
    return fetch(this.url, { method: 'DELETE', headers: this.headers });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await (await this.delete()).arrayBuffer();
  }
}
