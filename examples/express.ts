import type { AddressInfo } from 'node:net';
import express from 'express';
import { nodeHandler } from 'mcp-ferry';
import { greeter } from './greeter.js';

const app = express();
app.use(express.json());
app.all('/mcp', nodeHandler(greeter));

const server = app.listen(Number(process.env.PORT ?? 8080), '127.0.0.1', () => {
  console.error(`Listening on http://127.0.0.1:${(server.address() as AddressInfo).port}/mcp`);
});
