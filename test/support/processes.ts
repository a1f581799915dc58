/** Starts the command and the fixtures as real processes. Each handle ends its process when it is disposed of. */
import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';

/** Tests and tools run from the project's root. */
export const FERRY = [process.execPath, resolve('dist/bin/mcp-ferry.js')];

/** The command line of a program in test/fixtures. */
export function fixture(name: string, ...args: string[]): string[] {
  return [process.execPath, resolve('build/test/fixtures', `${name}.js`), ...args];
}

/** The command line of a reference server: `everything`, `filesystem` or `memory`. */
export function reference(name: string, ...args: string[]): string[] {
  return [process.execPath, resolve(`node_modules/@modelcontextprotocol/server-${name}/dist/index.js`), ...args];
}

export interface Folder extends Disposable {
  readonly path: string;
}

export function folder(): Folder {
  const path = mkdtempSync(join(tmpdir(), 'ferry-'));
  return { path, [Symbol.dispose]: () => rmSync(path, { recursive: true, force: true }) };
}

export type Env = Record<string, string | undefined>;

export class Running implements AsyncDisposable {
  readonly process: ChildProcessWithoutNullStreams;
  /** Resolves with the exit status, or with null after a signal. */
  readonly exited: Promise<number | null>;
  stdout = '';
  stderr = '';
  private done = false;

  /** It gets a state folder of its own, unless `env` names one. */
  constructor([command, ...args]: readonly string[], env: Env = {}) {
    const state = folder();
    this.process = spawn(command as string, args, { env: { ...process.env, XDG_STATE_HOME: state.path, ...env } });
    this.process.stdin.on('error', () => {});
    this.process.stdout.setEncoding('utf8').on('data', (text: string) => {
      this.stdout += text;
    });
    this.process.stderr.setEncoding('utf8').on('data', (text: string) => {
      this.stderr += text;
    });
    this.exited = once(this.process, 'close').then(([status]) => {
      this.done = true;
      state[Symbol.dispose]();
      return status;
    });
  }

  /** Waits for a match on stderr. Rejects if the process ends first. */
  async printed(pattern: RegExp): Promise<RegExpExecArray> {
    for (;;) {
      const match = pattern.exec(this.stderr);
      if (match) return match;
      if (this.done) throw new Error(`It ended without printing ${pattern}:\n${this.stderr}`);
      await Promise.race([once(this.process.stderr, 'data'), this.exited]);
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.process.kill('SIGTERM');
    await this.exited;
  }
}

export type Listening = Running & { readonly url: string };

/** Starts a program that prints `Listening on <url>` on stderr. */
export async function listening(command: readonly string[], env?: Env): Promise<Listening> {
  const running = new Running(command, env);
  const [, url] = await running.printed(/Listening on (\S+)\s/);
  return Object.assign(running, { url: url as string });
}

/** Starts `mcp-ferry serve` on a free port. */
export function serve(args: readonly string[], env?: Env): Promise<Listening> {
  return listening([...FERRY, 'serve', '--port', '0', ...args], env);
}

/** Runs `mcp-ferry` to its end. */
export async function run(
  args: readonly string[],
  env?: Env,
  input = '',
): Promise<Running & { status: number | null }> {
  const running = new Running([...FERRY, ...args], env);
  running.process.stdin.end(input);
  return Object.assign(running, { status: await running.exited });
}
