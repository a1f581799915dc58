/** What the echo servers and the bare relays share. Bytes pass as one-byte strings, and are never decoded. */
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Readable, Writable } from 'node:stream';

/** Gives `take` each line that `chunk` ends, and returns the start of the next. */
function split(pending: string, chunk: string, take: (line: string) => void): string {
  const lines = chunk.split('\n');
  lines[0] = pending + lines[0];
  const rest = lines.pop() as string;
  for (const line of lines) take(line);
  return rest;
}

export function onLines(input: Readable, take: (line: string) => void): void {
  let pending = '';
  input.setEncoding('latin1').on('data', (chunk: string) => {
    pending = split(pending, chunk, take);
  });
}

export function onBody(input: Readable, take: (body: string) => void, encoding: BufferEncoding = 'latin1'): void {
  let body = '';
  input.on('end', () => take(body));
  input.setEncoding(encoding).on('data', (chunk: string) => {
    body += chunk;
  });
}

/** Text, or text around a large part that was encoded beforehand, so that sending it costs no copy. */
export type Parts = readonly (string | Buffer)[];

/** Writes once a turn. */
export function gathering(output: Writable, encoding: BufferEncoding = 'latin1'): (...parts: Parts) => void {
  let pending = '';
  const flush = (): void => {
    if (pending !== '') output.write(pending, encoding);
    pending = '';
  };
  return (...parts) => {
    for (const part of parts) {
      if (typeof part === 'string') {
        if (pending === '') setImmediate(flush);
        pending += part;
      } else {
        flush();
        output.write(part);
      }
    }
    if (pending.length > 65_536 || parts.some(Buffer.isBuffer)) flush();
  };
}

/** As `onLines`, but of a line that spans many chunks it gives only the two ends, and the whole length. */
export function onLineEnds(input: Readable, take: (ends: string, length: number) => void): void {
  const kept = 1000;
  let pending = '';
  let skipped = 0;
  input.on('data', (chunk: Buffer) => {
    if (pending.length >= 2 * kept && chunk.length >= kept && !chunk.includes(0x0a)) {
      skipped += pending.length + chunk.length - 2 * kept;
      pending = pending.slice(0, kept) + chunk.toString('latin1', chunk.length - kept);
      return;
    }
    pending = split(pending, chunk.toString('latin1'), (line) => {
      take(line, line.length + skipped);
      skipped = 0;
    });
  });
}

export function listen(listener: RequestListener, path = '/mcp'): void {
  const server = createServer({ keepAliveTimeout: 60_000 }, listener).listen(
    { port: 0, host: '127.0.0.1', backlog: 4096 },
    () => {
      console.error(`Listening on http://127.0.0.1:${(server.address() as AddressInfo).port}${path}`);
    },
  );
}
