import { serve } from '@hono/node-server';
import { getConnInfo } from '@hono/node-server/conninfo';
import { Hono } from 'hono';
import { fetchHandler } from 'mcp-ferry';
import { greeter } from './greeter.js';

const mcp = fetchHandler(greeter);
const app = new Hono();
app.all('/mcp', (context) => mcp(context.req.raw, { remoteAddress: getConnInfo(context).remote.address }));

serve({ fetch: app.fetch, hostname: '127.0.0.1', port: Number(process.env.PORT ?? 8080) }, ({ port }) => {
  console.error(`Listening on http://127.0.0.1:${port}/mcp`);
});
