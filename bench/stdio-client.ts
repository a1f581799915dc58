import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import { type Env, folder } from '../test/support/processes.js';
import { type Era, INITIALIZED, initialize, request } from './calls.js';
import { drive, type Figures, measure } from './measure.js';
import { gathering, onLines } from './programs/plumbing.js';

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
  private readonly write: (text: string) => void;
  private readonly waiting = new Map<number, (line: string) => void>();
  private readonly state = folder();
  private readonly closed: Promise<unknown>;

  constructor([command, ...args]: readonly string[], env: Env = {}) {
    const own = { XDG_STATE_HOME: this.state.path, MCP_REMOTE_CONFIG_DIR: this.state.path };
    this.process = spawn(command as string, args, { env: { ...process.env, ...own, ...env } });
    this.process.stderr.resume();
    this.process.stdin.on('error', () => {});
    this.write = gathering(this.process.stdin);
    this.closed = once(this.process, 'close').then(() => {
      for (const resolve of this.waiting.values()) resolve('the process ended');
    });
    onLines(this.process.stdout, (line) => {
      const id = idOf(line);
      this.waiting.get(id)?.(line);
      this.waiting.delete(id);
    });
  }

  /** Sends ASCII text with `id` for each `@ID@`, and checks the reply. */
  async call(template: string, id: number): Promise<void> {
    const reply = await new Promise<string>((resolve) => {
      this.waiting.set(id, resolve);
      this.write(`${template.replaceAll('@ID@', `${id}`)}\n`);
    });
    checkReply(reply, template, id);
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
}

/** A contender for `Report.compare`: starts a server on stdio, and keeps `width` calls in flight. */
export function overStdio(command: readonly string[], era: Era, template: string, width = 32): () => Promise<Figures> {
  return async () => {
    await using client = new StdioClient(command);
    await client.open(era);
    return await measure(client.process.pid, (seconds) => drive(width, seconds, (id) => client.call(template, id)));
  };
}
