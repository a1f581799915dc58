/** `library-client <ours|sdk> <url>`: times the official Client in a process of its own, and prints the figures. */
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { fromUrl } from 'mcp-ferry';
import { clientTransport } from 'mcp-ferry/sdk';
import { MODERN } from '../../test/support/wire.js';
import { drive, measure } from '../measure.js';

const [whose, url = ''] = process.argv.slice(2);
const client = new Client({ name: 'bench', version: '1.0.0' }, { versionNegotiation: { mode: { pin: MODERN } } });
await client.connect(
  whose === 'ours' ? clientTransport(fromUrl(url)) : new StreamableHTTPClientTransport(new URL(url)),
);
await client.listTools();

async function call(id: number): Promise<void> {
  const [first] = (await client.callTool({ name: 'echo', arguments: { tag: `#${id}#` } })).content;
  if (first?.type !== 'text' || first.text !== `#${id}#`) throw new Error(`Wrong reply: ${JSON.stringify(first)}`);
}

console.log(JSON.stringify(await measure(process.pid, (seconds) => drive(32, seconds, call))));
await client.close();
