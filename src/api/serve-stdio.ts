import type { Readable, Writable } from 'node:stream';
import { StdioBinding } from '../inbound/stdio.js';
import { reserveStdout } from '../inbound/stdout.js';
import type { Source } from '../protocol/service.js';
import { type Closable, closable, type OutletOptions, openOutlet } from './outlet.js';

export interface ServeStdioOptions extends OutletOptions {
  /** Default: `process.stdin`. */
  input?: Readable | undefined;
  /** Default: `process.stdout`. Whatever else is printed to that then goes to stderr, until the process ends. */
  output?: Writable | undefined;
  /** Closes the server, even while it is starting. */
  signal?: AbortSignal | undefined;
}

/** A server on stdio. */
export interface StdioServer extends Closable {
  /** Resolves when it has closed: by `close()`, at end of input, or when the client no longer reads. */
  readonly closed: Promise<void>;
}

/** Offers a source on stdio, to a client of any revision. Rejects if the source can never start. */
export async function serveStdio(source: Source, options: ServeStdioOptions = {}): Promise<StdioServer> {
  const { input = process.stdin, output = process.stdout, modernOnly = false } = options;
  const { dispatcher, drain } = openOutlet(source, options, true);
  const protocol = output === process.stdout ? reserveStdout() : output;
  const starting = dispatcher.service.start();
  const binding = new StdioBinding(dispatcher, input, protocol, modernOnly);
  let reading = true;
  let finished = (): void => {};
  const closed = new Promise<void>((resolve) => {
    finished = resolve;
  });
  const handle = closable(async () => {
    if (reading) await drain();
    await Promise.all([binding.close(), dispatcher.service.close()]);
    finished();
  });
  binding.ended.then((stillReads) => {
    reading = stillReads;
    return handle.close();
  });
  if (options.signal?.aborted) handle.close();
  options.signal?.addEventListener('abort', handle.close, { once: true });
  await starting.catch(async (error) => {
    await handle.close();
    throw error;
  });
  return { closed, ...handle };
}
