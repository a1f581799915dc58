import { McpServer } from '@modelcontextprotocol/server';
import { z } from 'zod';

/** Gives the factory of a server with `count` tools. The schemas are made once, which favours the SDK's own handler. */
export function sdkTools(count: number): () => McpServer {
  const inputSchema = z.object({ tag: z.string(), data: z.string().optional() });
  return () => {
    const server = new McpServer({ name: 'echo', version: '1.0.0' });
    for (let index = 0; index < count; index++) {
      server.registerTool(index === 0 ? 'echo' : `tool_${index}`, { description: 'Echoes', inputSchema }, (args) => ({
        content: [args.tag, ...(args.data ? [args.data] : [])].map((text) => ({ type: 'text', text })),
      }));
    }
    return server;
  };
}
