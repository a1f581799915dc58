import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import { type Env, folder } from '../test/support/processes.js';
import { type Era, INITIALIZED, initialize, request } from './calls.js';
import { drive, type Figures, measure } from './measure.js';
import { gathering, onLineEnds, type Parts } from './programs/plumbing.js';

/** The id of a response, which peers write at either end. */
export function idOf(line: string): number {
  return Number(/"id":(\d+)/.exec(line.length > 400 ? line.slice(0, 200) + line.slice(-200) : line)?.[1]);
}

/** Throws unless a reply is a result, and carries the tag of the request that it answers. */
export function checkReply(reply: string, sent: string, id: number): void {
  const tagged = !sent.includes('#@ID@#') || reply.includes(`#${id}#`);
  if (!tagged || !reply.includes('"result"')) throw new Error(`Wrong reply: ${reply.slice(0, 300)}`);
}

/** A host that starts a server on stdio, and does next to nothing with its replies. */
export class StdioClient implements AsyncDisposable {
  readonly process: ChildProcessWithoutNullStreams;
  private readonly write: (...parts: Parts) => void;
  private readonly waiting = new Map<number, (reply: [ends: string, length: number]) => void>();
  private readonly encoded = new Map<string, Buffer[]>();
  private readonly state = folder();
  private readonly closed: Promise<unknown>;

  constructor([command, ...args]: readonly string[], env: Env = {}) {
    const own = { XDG_STATE_HOME: this.state.path, MCP_REMOTE_CONFIG_DIR: this.state.path };
    this.process = spawn(command as string, args, { env: { ...process.env, ...own, ...env } });
    this.process.stderr.resume();
    this.process.stdin.on('error', () => {});
    this.write = gathering(this.process.stdin);
    this.closed = once(this.process, 'close').then(() => {
      for (const resolve of this.waiting.values()) resolve(['the process ended', 0]);
    });
    onLineEnds(this.process.stdout, (line, length) => {
      const id = idOf(line);
      this.waiting.get(id)?.([line, length]);
      this.waiting.delete(id);
    });
  }

  /** Sends ASCII text with `id` for each `@ID@`, and checks the reply, which must have `leastBytes`. */
  async call(template: string, id: number, leastBytes = 0): Promise<void> {
    const [reply, length] = await new Promise<[string, number]>((resolve) => {
      this.waiting.set(id, resolve);
      this.write(...this.filled(template, id), '\n');
    });
    checkReply(reply, template, id);
    if (length < leastBytes) throw new Error(`A reply of ${length} bytes is too short: ${reply.slice(0, 300)}`);
  }

  /** Resolves when the first `tools/list` is answered. */
  async open(era: Era): Promise<void> {
    if (era === 'legacy') {
      await this.call(initialize(), 0);
      this.write(`${INITIALIZED}\n`);
    }
    await this.call(request(era, 'tools/list'), 1);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.process.kill('SIGTERM');
    await this.closed;
    this.state[Symbol.dispose]();
  }

  private filled(template: string, id: number): Parts {
    if (template.length < 65_536) return [template.replaceAll('@ID@', `${id}`)];
    const parts = this.encoded.get(template) ?? template.split('@ID@').map((part) => Buffer.from(part));
    this.encoded.set(template, parts);
    return parts.flatMap((part, index) => (index === 0 ? [part] : [`${id}`, part]));
  }
}

/** A contender for `Report.compare`: starts a server on stdio, and keeps `width` calls in flight. */
export function overStdio(
  command: readonly string[],
  era: Era,
  template: string,
  width = 32,
  leastBytes = 0,
): () => Promise<Figures> {
  return async () => {
    await using client = new StdioClient(command);
    await client.open(era);
    return await measure(client.process.pid, (seconds) =>
      drive(width, seconds, (id) => client.call(template, id, leastBytes)),
    );
  };
}
