/** Official SDK clients on each binding, behind one interface: 1.x for the legacy era, and 2.x pinned to the modern one. */
import * as v2 from '@modelcontextprotocol/client';
import { StdioClientTransport as ModernStdio } from '@modelcontextprotocol/client/stdio';
import { Client as LegacyClient } from '@modelcontextprotocol/sdk/client/index.js';
import { SSEClientTransport } from '@modelcontextprotocol/sdk/client/sse.js';
import { StdioClientTransport as LegacyStdio } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import * as v1 from '@modelcontextprotocol/sdk/types.js';
import { type Env, FERRY, type Folder, folder } from './processes.js';
import type { Binding } from './servers.js';
import { type Fields, MODERN } from './wire.js';

export interface ClientOptions {
  /** It signs its answers to asks with this. */
  name?: string;
  /** Default: every kind of ask. */
  capabilities?: Fields;
  /** For an HTTP binding. */
  headers?: Record<string, string>;
  /** For a stdio binding. */
  env?: Env;
}

interface CallOptions {
  signal?: AbortSignal;
  onprogress?: (progress: { progress: number; message?: string }) => void;
}

const EVERY_ASK = { elicitation: { form: {}, url: {} }, sampling: {}, roots: {} };
/** Only stops a hang. */
const timeout = 110_000;

export class TestClient implements AsyncDisposable {
  /** The params of each ask that it was put, with the method. */
  readonly asked: Fields[] = [];
  /** Each change that it was told of: a list's name, or a resource's URI. */
  readonly changes: string[] = [];
  readonly logs: unknown[] = [];
  readonly sdk: v2.Client | LegacyClient;
  private readonly name: string;
  private meta: Fields | undefined = undefined;
  private state: Folder | undefined = undefined;

  private constructor(binding: Binding, { name = 'test', capabilities = EVERY_ASK }: ClientOptions) {
    const info = { name, version: '1' };
    const sdk = binding.startsWith('modern')
      ? new v2.Client(info, {
          capabilities,
          versionNegotiation: { mode: { pin: MODERN }, probe: { timeoutMs: timeout } },
        })
      : new LegacyClient(info, { capabilities });
    this.sdk = sdk;
    this.name = name;
    sdk.fallbackNotificationHandler = async ({ method, params }: { method: string; params?: Fields }) => {
      const [, subject, event] = method.split('/');
      if (subject === 'message') this.logs.push(params?.data);
      else if (event === 'list_changed' || event === 'updated') this.changes.push((params?.uri ?? subject) as string);
    };
    const asks = {
      elicitation: v1.ElicitRequestSchema,
      sampling: v1.CreateMessageRequestSchema,
      roots: v1.ListRootsRequestSchema,
    };
    for (const [capability, schema] of Object.entries(asks)) {
      if (!(capability in capabilities)) continue;
      const answer = (ask: { method: string; params?: Fields }): never => this.answer(ask.method, ask.params) as never;
      if (sdk instanceof LegacyClient) sdk.setRequestHandler(schema, answer);
      else sdk.setRequestHandler(schema.shape.method.value, answer);
    }
  }

  /** `where` is a server's command line for a stdio binding, and otherwise its `/mcp` URL. */
  static async connect(
    binding: Binding,
    where: string | readonly string[],
    options: ClientOptions = {},
  ): Promise<TestClient> {
    const client = new TestClient(binding, options);
    const { sdk } = client;
    const modern = sdk instanceof v2.Client;
    const http = { requestInit: { headers: options.headers } };
    let transport: unknown;
    if (typeof where !== 'string') {
      client.state = folder();
      const env = { XDG_STATE_HOME: client.state.path, ...options.env } as Record<string, string>;
      transport = new (modern ? ModernStdio : LegacyStdio)({
        command: where[0] as string,
        args: where.slice(1),
        env,
        stderr: 'ignore',
      });
    } else if (binding === 'legacy-sse')
      transport = new SSEClientTransport(new URL(where.replace(/mcp$/, 'sse')), http);
    else
      transport = new (modern ? v2.StreamableHTTPClientTransport : StreamableHTTPClientTransport)(new URL(where), http);
    await sdk.connect(transport as never, { timeout }).catch(async (error) => {
      await client[Symbol.asyncDispose]();
      throw error;
    });
    return client;
  }

  /** A client of `mcp-ferry connect`. */
  static through(era: 'modern' | 'legacy', args: readonly string[], options?: ClientOptions): Promise<TestClient> {
    return TestClient.connect(`${era}-stdio`, [...FERRY, 'connect', ...args], options);
  }

  /** Calls a tool, and gives the text of its result. */
  async call(name: string, args: Fields = {}, options: CallOptions = {}): Promise<string> {
    const { sdk } = this;
    const params = { name, arguments: args, ...(this.meta && { _meta: this.meta }) };
    const { content } = await (sdk instanceof LegacyClient
      ? sdk.callTool(params, undefined, { timeout, ...options })
      : sdk.callTool(params, { timeout, ...options }));
    return (content as { text: string }[])[0]?.text as string;
  }

  /** Calls a tool whose text is JSON. */
  async json<T = Fields>(name: string, args?: Fields): Promise<T> {
    return JSON.parse(await this.call(name, args));
  }

  async tools(): Promise<string[]> {
    return (await this.sdk.listTools()).tools.map((tool) => tool.name);
  }

  /** Asks to hear of changes to every list and to these resources. */
  async watch(...uris: string[]): Promise<void> {
    const lists = { toolsListChanged: true, promptsListChanged: true, resourcesListChanged: true };
    if (this.sdk instanceof v2.Client) await this.sdk.listen({ ...lists, resourceSubscriptions: uris });
    else for (const uri of uris) await this.sdk.subscribeResource({ uri });
  }

  async setLevel(level: 'debug' | 'error'): Promise<void> {
    if (this.sdk instanceof v2.Client) this.meta = { [v2.LOG_LEVEL_META_KEY]: level };
    else await this.sdk.setLoggingLevel(level);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    const { transport } = this.sdk;
    if (transport instanceof StreamableHTTPClientTransport) await transport.terminateSession().catch(() => {});
    await this.sdk.close();
    this.state?.[Symbol.dispose]();
  }

  private answer(method: string, params: Fields = {}): Fields {
    const { name } = this;
    this.asked.push({ method, ...params });
    if (method === 'roots/list') return { roots: [{ uri: `file:///${name}` }] };
    if (method === 'sampling/createMessage')
      return { role: 'assistant', model: name, content: { type: 'text', text: name } };
    return params.mode === 'url' ? { action: 'accept' } : { action: 'accept', content: { name } };
  }
}
