import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { expect, test } from 'vitest';
import { folder, reference, serve } from '../support/processes.js';
import { MODERN } from '../support/wire.js';

test('a client pinned to 2026-07-28 reads a file through the legacy filesystem server', async () => {
  using files = folder();
  const path = join(files.path, 'greeting.txt');
  writeFileSync(path, 'héllo 世界');
  await using ferry = await serve(['--', ...reference('filesystem', files.path)]);
  const client = new Client({ name: 'test', version: '1' }, { versionNegotiation: { mode: { pin: MODERN } } });
  await client.connect(new StreamableHTTPClientTransport(new URL(ferry.url)));
  const result = await client.callTool({ name: 'read_text_file', arguments: { path } });
  await client.close();
  expect(result.content).toEqual([{ type: 'text', text: 'héllo 世界' }]);
});
