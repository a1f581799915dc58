import { McpServer } from '@modelcontextprotocol/server';
import { z } from 'zod';

/** The schema is made once, which favours the SDK's own handler. */
export const ECHO = { description: 'Echoes', inputSchema: z.object({ tag: z.string(), data: z.string().optional() }) };

export function echoTool({ tag, data }: z.infer<typeof ECHO.inputSchema>): {
  content: { type: 'text'; text: string }[];
} {
  return { content: (data ? [tag, data] : [tag]).map((text) => ({ type: 'text', text })) };
}

/** Gives the factory of a server with `count` tools. */
export function sdkTools(count: number): () => McpServer {
  return () => {
    const server = new McpServer({ name: 'echo', version: '1.0.0' });
    for (let index = 0; index < count; index++)
      server.registerTool(index === 0 ? 'echo' : `tool_${index}`, ECHO, echoTool);
    return server;
  };
}
