/** `library <contender> [number of tools]`: one echo tool, served in each of the ways that are compared. */
import type { RequestListener } from 'node:http';
import type { Source } from 'mcp-ferry';
import { listen, onBody, onLines } from './plumbing.js';

const [name = '', count = '10'] = process.argv.slice(2);
const ferry = (): Promise<typeof import('mcp-ferry')> => import('mcp-ferry');

function echo(tag: unknown): { content: { type: 'text'; text: string }[] } {
  return { content: [{ type: 'text', text: tag as string }] };
}

async function factory(): Promise<ReturnType<typeof import('./sdk-tools.js').sdkTools>> {
  return (await import('./sdk-tools.js')).sdkTools(Number(count));
}

async function sdkSource(): Promise<Source> {
  return (await import('mcp-ferry/sdk')).fromSdk(await factory());
}

async function sdkHandler(): Promise<import('@modelcontextprotocol/server').McpHttpHandler> {
  return (await import('@modelcontextprotocol/server')).createMcpHandler(await factory());
}

async function serve(source: Source): Promise<void> {
  console.error(`Listening on ${(await (await ferry()).serveHttp(source, { port: 0 })).url}`);
}

/** Hono's adapter is the fastest way to a fetch handler on Node.js. */
async function onHono(handler: (request: Request) => Promise<Response>): Promise<void> {
  listen((await import('@hono/node-server')).getRequestListener((request) => handler(request)));
}

const bare: RequestListener = (request, response) => {
  const answer = (body: string): void => {
    const { id, params } = JSON.parse(body);
    const text = JSON.stringify({ jsonrpc: '2.0', id, result: echo(params.arguments.tag) });
    response
      .writeHead(200, ['content-type', 'application/json', 'content-length', `${Buffer.byteLength(text)}`])
      .end(text);
  };
  onBody(request, answer, 'utf8');
};

const CONTENDERS: Record<string, () => Promise<unknown>> = {
  fromSdk: async () => serve(await sdkSource()),
  nodeHandler: async () => listen((await ferry()).nodeHandler(await sdkSource())),
  fetchHandler: async () => onHono((await ferry()).fetchHandler(await sdkSource(), { allowAnonymous: true })),
  serveStdio: async () => (await ferry()).serveStdio(await sdkSource()),
  fromHandler: async () =>
    serve(
      (await ferry()).fromHandler(({ method, params }) =>
        method === 'tools/call'
          ? echo(params.arguments.tag)
          : { tools: [{ name: 'echo', inputSchema: { type: 'object' } }] },
      ),
    ),
  'sdk-node': async () => listen((await import('@modelcontextprotocol/node')).toNodeHandler(await sdkHandler())),
  'sdk-fetch': async () => onHono((await sdkHandler()).fetch),
  'sdk-stdio': async () => (await import('@modelcontextprotocol/server/stdio')).serveStdio(await factory()),
  async 'sdk1-stdio'() {
    const { McpServer } = await import('@modelcontextprotocol/sdk/server/mcp.js');
    const { StdioServerTransport } = await import('@modelcontextprotocol/sdk/server/stdio.js');
    const { ECHO, echoTool } = await import('./sdk-tools.js');
    const server = new McpServer({ name: 'echo', version: '1.0.0' });
    server.registerTool('echo', ECHO, echoTool);
    await server.connect(new StdioServerTransport());
  },
  /** The floor: sends each line back, with `method` renamed, and parses nothing. */
  'bare-stdio': async () =>
    onLines(process.stdin, (line) => process.stdout.write(`${line.replace('"method"', '"result"')}\n`, 'latin1')),
  bare: async () => listen(bare),
  async 'mcp-lite'() {
    // It is installed under bench/, and this file runs from build/.
    const lite = await import(new URL('../../../bench/node_modules/mcp-lite/dist/index.js', import.meta.url).href);
    const server = new lite.McpServer({ name: 'echo', version: '1.0.0' });
    server.tool('echo', { inputSchema: { type: 'object' }, handler: ({ tag }: { tag: string }) => echo(tag) });
    await onHono(new lite.StreamableHttpTransport().bind(server));
  },
};

await (CONTENDERS[name] as () => Promise<unknown>)();
