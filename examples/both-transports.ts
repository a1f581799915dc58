// An SDK server that speaks stdio, or HTTP when it is started with --http.
import 'mcp-ferry/stdout-guard';
import { McpServer } from '@modelcontextprotocol/server';
import { serveHttp, serveStdio } from 'mcp-ferry';
import { fromSdk } from 'mcp-ferry/sdk';
import { z } from 'zod';

const source = fromSdk(() => {
  const server = new McpServer({ name: 'greeter', version: '1.0.0' });
  server.registerTool('greet', { inputSchema: z.object({ name: z.string() }) }, ({ name }) => {
    console.log('This goes to stderr, and breaks nothing');
    return { content: [{ type: 'text', text: `Hello, ${name}` }] };
  });
  return server;
});

const port = Number(process.env.PORT ?? 8080);
const server = await (process.argv.includes('--http') ? serveHttp(source, { port }) : serveStdio(source));
if ('url' in server) console.error(`Listening on ${server.url}`);
