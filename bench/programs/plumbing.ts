/** What the echo servers and the bare relays share. Bytes pass as one-byte strings, and are never decoded. */
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Readable, Writable } from 'node:stream';

export function onLines(input: Readable, take: (line: string) => void, encoding: BufferEncoding = 'latin1'): void {
  let pending = '';
  input.setEncoding(encoding).on('data', (chunk: string) => {
    const lines = chunk.split('\n');
    lines[0] = pending + lines[0];
    pending = lines.pop() as string;
    for (const line of lines) take(line);
  });
}

export function onBody(input: Readable, take: (body: string) => void, encoding: BufferEncoding = 'latin1'): void {
  let body = '';
  input.on('end', () => take(body));
  input.setEncoding(encoding).on('data', (chunk: string) => {
    body += chunk;
  });
}

/** Writes once a turn. */
export function gathering(output: Writable, encoding: BufferEncoding = 'latin1'): (text: string) => void {
  let pending = '';
  const flush = (): void => {
    if (pending !== '') output.write(pending, encoding);
    pending = '';
  };
  return (text) => {
    if (pending === '') setImmediate(flush);
    pending += text;
    if (pending.length > 65_536) flush();
  };
}

export function listen(listener: RequestListener, path = '/mcp'): void {
  const server = createServer({ keepAliveTimeout: 60_000 }, listener).listen(
    { port: 0, host: '127.0.0.1', backlog: 4096 },
    () => {
      console.error(`Listening on http://127.0.0.1:${(server.address() as AddressInfo).port}${path}`);
    },
  );
}
