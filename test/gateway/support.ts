import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Failure, type Log, pipe, type Source, wrap } from 'mcp-ferry';
import { type Folder, folder } from '../support/processes.js';
import { answer, type Fields, messages, post, type RpcMessage } from '../support/wire.js';

export const QUIET: Log = { debug() {}, info() {}, warn() {}, error() {} };
export const CLIENTS = ['modern-http', 'legacy-http'] as const;

export interface Files extends Folder {
  /** Writes text as it is and anything else as JSON, and gives the path. */
  write(name: string, content: unknown): string;
}

export function files(): Files {
  const made = folder();
  const write = (name: string, content: unknown): string => {
    const path = join(made.path, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(
      path,
      typeof content === 'string' || Buffer.isBuffer(content) ? content : JSON.stringify(content, null, 2),
    );
    return path;
  };
  return { ...made, write };
}

/** A config entry for a command line. */
export function entry([command, ...args]: readonly string[], more: Fields = {}): Fields {
  return { command, args, ...more };
}

export function at(url: string, server: string): string {
  return url.replace(/mcp$/, `${server}/mcp`);
}

export interface Readiness {
  ready: boolean;
  reason?: string;
  servers: Record<string, Readiness>;
}

export async function readiness(url: string): Promise<Readiness> {
  return (await fetch(new URL('/readyz', url))).json() as Promise<Readiness>;
}

export function said(text: string): { content: { type: 'text'; text: string }[] } {
  return { content: [{ type: 'text', text }] };
}

/** The names on the first page of the tools. */
export async function toolNames(url: string): Promise<string[]> {
  const { result } = await answer(post(url, 'tools/list'));
  return ((result?.tools ?? []) as { name: string }[]).map(({ name }) => name);
}

/** Opens a listen, waits for its acknowledgment, and collects what follows. */
export async function listen(
  url: string,
  notifications: Fields,
  id = 1,
): Promise<Disposable & { ack: RpcMessage; heard: RpcMessage[] }> {
  const controller = new AbortController();
  const stream = messages(
    await post(url, 'subscriptions/listen', { notifications }, { id, signal: controller.signal }),
  );
  const { value: ack } = await stream.next();
  const heard: RpcMessage[] = [];
  (async () => {
    for await (const message of stream) heard.push(message);
  })().catch(() => {});
  return { ack, heard, [Symbol.dispose]: () => controller.abort() };
}

/** A source that a test can take down, or hold up until `hold` settles. `held` counts what was held up. */
export function switched(source: Source): Source & { down: boolean; hold?: Promise<unknown>; held: number } {
  const result: ReturnType<typeof switched> = {
    down: false,
    held: 0,
    ...pipe(source, (next) =>
      wrap(next, {
        async request(request, call) {
          if (result.down) throw new Failure('unavailable', 'Switched off');
          if (result.hold) result.held++;
          if (result.hold) await call.cancel.race(result.hold);
          return next.request(request, call);
        },
      }),
    ),
  };
  return result;
}

export function isRunning(pid: string): boolean {
  try {
    return process.kill(Number(pid), 0);
  } catch {
    return false;
  }
}
