import type { ChildProcess } from 'node:child_process';
import { existsSync } from 'node:fs';
import { PassThrough, type Readable, type Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import spawn from 'cross-spawn';
import { type Bytes, fromBuffer, toText } from '../json/bytes.js';
import { settles } from '../protocol/cancel.js';
import type { Log } from '../protocol/log.js';
import { LineReader } from '../wire/lines.js';
import { forgetGroup, watchGroup } from './reaper.js';

const POSIX = process.platform !== 'win32';
/** How long a child has to heed end of input, and then SIGTERM. */
const GRACE = 1500;
const TAIL_LINES = 10;
const LINE_LIMIT = 8192;

export interface Command {
  readonly command: string;
  readonly args: readonly string[];
  readonly cwd: string | undefined;
  readonly env: NodeJS.ProcessEnv;
}

/** Says why a command could not be started, for the operator. */
export function whyNotStarted({ command, cwd, env }: Command, error: NodeJS.ErrnoException): string {
  if (cwd !== undefined && !existsSync(cwd)) return `the folder ${cwd} does not exist`;
  if (error.code !== 'ENOENT') return `${command}: ${error.code ?? error.message}`;
  if (/[\\/]/.test(command)) return `command not found: ${command}`;
  return `command not found: ${command} (searched PATH=${env.PATH ?? env.Path ?? ''})`;
}

/** Node throws some failures to start, such as ENOTDIR, and emits the others. */
function start({ command, args, cwd, env }: Command): ChildProcess | Error {
  try {
    return spawn(command, args, { cwd, env, detached: POSIX, windowsHide: true });
  } catch (error) {
    return error as Error;
  }
}

/** A server's process, with everything that it starts in turn. Its stderr is always drained, into the log. */
export class Child {
  /** Undefined if it could not be started. Its streams are then stand-ins. */
  readonly pid: number | undefined;
  readonly stdin: Writable;
  readonly stdout: Readable;
  private readonly stderr: Readable;
  /** Resolves when all that it printed has been read. */
  readonly flushed: Promise<unknown>;
  /** Resolves with how it ended, or with the error that kept it from starting. */
  readonly exited: Promise<string | NodeJS.ErrnoException>;
  /** Its last lines on stderr. */
  readonly tail: string[] = [];
  private stopping: Promise<void> | undefined = undefined;

  constructor(command: Command, log: Log) {
    const started = start(command);
    const child = started instanceof Error ? undefined : started;
    this.pid = child?.pid;
    // With no file descriptor left, a child has no streams.
    this.stdin = child?.stdin ?? new PassThrough();
    this.stdout = child?.stdout ?? new PassThrough();
    this.stderr = child?.stderr ?? new PassThrough();
    if (POSIX && this.pid !== undefined) watchGroup(this.pid);
    this.flushed = new Promise((resolve) => child?.on('close', resolve));
    this.exited = new Promise((resolve) => {
      if (started instanceof Error) resolve(started);
      child?.on('error', resolve).on('exit', (code, signal) => resolve(signal ? `signal ${signal}` : `status ${code}`));
    });
    const record = (line: Bytes): void => {
      if (line === '') return;
      const text = toText(line);
      if (this.tail.push(text) > TAIL_LINES) this.tail.shift();
      log.info(text, { from: 'stderr', pid: this.pid });
    };
    const lines = new LineReader(LINE_LIMIT, record, (ends) => record(ends.replace('\0', ' ... ') as Bytes));
    this.stderr.on('data', (chunk: Buffer) => lines.push(fromBuffer(chunk))).on('end', () => lines.end());
    // A broken pipe shows as the exit that caused it.
    for (const stream of [this.stdin, this.stdout, this.stderr]) stream.on('error', () => {});
  }

  /** Ends its input, then signals the whole group, as the specification's shutdown order has it. Never rejects. */
  stop(): Promise<void> {
    this.stopping ??= this.terminate();
    return this.stopping;
  }

  private async terminate(): Promise<void> {
    const { pid } = this;
    if (pid === undefined) return;
    this.stdin.end();
    const left = await settles(this.exited, GRACE);
    if (POSIX) {
      const deadline = performance.now() + GRACE;
      signal(pid, 'SIGTERM');
      while (signal(pid, 0) && performance.now() < deadline) await sleep(20);
      signal(pid, 'SIGKILL');
      forgetGroup(pid);
    } else if (!left) spawn('taskkill', ['/pid', `${pid}`, '/t', '/f'], { stdio: 'ignore' }).on('error', () => {});
    await settles(this.exited, GRACE);
    for (const stream of [this.stdin, this.stdout, this.stderr]) stream.destroy();
  }
}

/** Says whether the group still had a member. */
function signal(group: number, name: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(-group, name);
  } catch {
    return false;
  }
}
