import fastify from 'fastify';
import { nodeHandler } from 'mcp-ferry';
import { greeter } from './greeter.js';

const mcp = nodeHandler(greeter);
const app = fastify();
app.all('/mcp', (request, reply) => mcp(request.raw, reply.hijack().raw, request.body));
app.addHook('preClose', () => mcp.close());

console.error(`Listening on ${await app.listen({ port: Number(process.env.PORT ?? 8080), host: '127.0.0.1' })}/mcp`);
