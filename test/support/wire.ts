/** Modern requests by hand, for what an SDK would hide. */

export type Fields = Record<string, unknown>;

export const MODERN = '2026-07-28';
export const META = {
  'io.modelcontextprotocol/protocolVersion': MODERN,
  'io.modelcontextprotocol/clientCapabilities': {},
};

export interface RpcMessage {
  id?: number | string;
  method?: string;
  params?: Fields;
  result?: Fields & { content?: { text: string }[] };
  error?: { code: number; message: string; data?: Fields };
}

export interface PostOptions {
  /** An undefined value removes the header. */
  headers?: Record<string, string | undefined>;
  signal?: AbortSignal;
  id?: number | string;
}

/** Sends a modern request with the `_meta` and the headers that it needs. */
export function post(url: string, method: string, params: Fields = {}, options: PostOptions = {}): Promise<Response> {
  const headers = Object.entries({
    'content-type': 'application/json',
    accept: 'application/json, text/event-stream',
    'mcp-protocol-version': MODERN,
    'mcp-method': method,
    'mcp-name': (params.name ?? params.uri ?? params.taskId) as string | undefined,
    ...options.headers,
  }).filter((entry): entry is [string, string] => entry[1] !== undefined);
  const _meta = { ...META, ...(params._meta as Fields) };
  const body = JSON.stringify({ jsonrpc: '2.0', id: options.id ?? 1, method, params: { ...params, _meta } });
  return fetch(url, { method: 'POST', headers, body, signal: options.signal });
}

/** Each message of a response as it arrives, whether that is JSON or a stream. */
export async function* messages(response: Response): AsyncGenerator<RpcMessage> {
  if (!response.headers.get('content-type')?.startsWith('text/event-stream')) {
    yield (await response.json()) as RpcMessage;
    return;
  }
  let pending = '';
  for await (const text of (response.body as ReadableStream<Uint8Array>).pipeThrough(new TextDecoderStream())) {
    const lines = text.split('\n');
    lines[0] = pending + lines[0];
    pending = lines.pop() as string;
    for (const line of lines) if (line.startsWith('data: {')) yield JSON.parse(line.slice(6));
  }
}

/** The last message of a response, with the HTTP status. */
export async function answer(sent: Response | Promise<Response>): Promise<RpcMessage & { status: number }> {
  const response = await sent;
  let last: RpcMessage = {};
  for await (const message of messages(response)) last = message;
  return { ...last, status: response.status };
}

export function callTool(
  url: string,
  name: string,
  args: Fields = {},
  options?: PostOptions,
): Promise<RpcMessage & { status: number }> {
  return answer(post(url, 'tools/call', { name, arguments: args }, options));
}
