// A server with no SDK. The examples that mount a handler all serve this one.
import { type EmbeddedSource, fromHandler, RpcError } from 'mcp-ferry';

const inputSchema = { type: 'object', properties: { name: { type: 'string' } }, required: ['name'] };

export const greeter: EmbeddedSource = fromHandler(
  ({ method, params }) => {
    if (method === 'tools/list') return { tools: [{ name: 'greet', inputSchema }] };
    if (method !== 'tools/call') return undefined;
    if (params.name !== 'greet') throw new RpcError(-32602, 'Unknown tool');
    return { content: [{ type: 'text', text: `Hello, ${params.arguments.name}` }] };
  },
  { name: 'greeter', version: '1.0.0' },
);
