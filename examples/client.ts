// The official client, to a URL of any revision and transport: client.js <url>
import { Client } from '@modelcontextprotocol/client';
import { fromUrl } from 'mcp-ferry';
import { clientTransport } from 'mcp-ferry/sdk';

const client = new Client({ name: 'example', version: '1.0.0' });
await client.connect(clientTransport(fromUrl(process.argv[2] ?? 'http://127.0.0.1:8080/mcp')));
console.log(JSON.stringify((await client.callTool({ name: 'greet', arguments: { name: 'world' } })).content));
await client.close();
