import { open, readdir, readFile, readlink, rm, stat, writeFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { describe, Failure } from '../protocol/errors.js';
import type { Log } from '../protocol/log.js';
import { ifMissing, writePrivate } from './files.js';
import { decodeRecord, encodeRecord, HEAD_SIZE, headOf, type TaskRecord, type TaskStore } from './task-store.js';

const BEAT = 2000;
/** A process whose file has not been touched for this long is dead, whoever has its pid now. */
const STALE = 10_000;
const SWEEP = 60_000;
/** A file with no readable expiry, such as one that a crash left unfinished, is kept this long. */
const LITTER = 86_400_000;
/** What the smallest file takes of a disk. */
const BLOCK = 4096;
/** The folder may hold the operator's own files, which are never touched. */
const OURS = /^[\da-f]{12}\.(?:[\da-f-]{36}\.json|alive)(?:\.[\da-f-]{36}\.tmp)?$/;

interface Entry {
  readonly size: number;
  readonly expiresAt: number;
  readonly ended: boolean;
}

function failed(error: unknown): never {
  if (error instanceof Failure) throw error;
  const { code = 'no error code' } = error as NodeJS.ErrnoException;
  throw new Failure('overloaded', `The task store cannot be used (${code})`, { cause: error });
}

/** Where a pid means something: containers on one host each count their own. */
async function pidScope(): Promise<string> {
  return `${hostname()} ${await readlink('/proc/self/ns/pid').catch(() => '')}`;
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM';
  }
}

/** One file a task, in a folder that any number of processes share. Each that has tasks keeps a file fresh there. */
export class FileTasks implements TaskStore {
  private readonly entries = new Map<string, Entry>();
  private used = 0;
  private sweptAt = -Infinity;
  private sweeping: Promise<void> | undefined = undefined;
  private announced: Promise<void> | undefined = undefined;
  private readonly timer: NodeJS.Timeout;

  constructor(
    private readonly folder: string,
    private readonly limit: number,
    private readonly instance: string,
    private readonly log: Log,
  ) {
    this.timer = setInterval(() => this.beat(), BEAT).unref();
  }

  put(record: TaskRecord): Promise<boolean> {
    return this.write(record).catch(failed);
  }

  async get(id: string): Promise<TaskRecord | undefined> {
    const stored = await readFile(join(this.folder, `${id}.json`))
      .catch(ifMissing)
      .catch(failed);
    return stored && decodeRecord(id, stored);
  }

  async isAlive(instance: string): Promise<boolean> {
    const path = join(this.folder, `${instance}.alive`);
    const found = await Promise.all([stat(path), readFile(path, 'utf8')])
      .catch(ifMissing)
      .catch(failed);
    if (!found || Date.now() - found[0].mtimeMs > STALE) return false;
    const [, pid, scope] = /^1 (\d+) (.*)$/.exec(found[1]) ?? [];
    return scope !== (await pidScope()) || isRunning(Number(pid));
  }

  async close(): Promise<void> {
    clearInterval(this.timer);
    await this.announced?.then(() => rm(join(this.folder, `${this.instance}.alive`), { force: true })).catch(() => {});
  }

  private async write(record: TaskRecord): Promise<boolean> {
    if (record.id.startsWith(this.instance)) await (this.announced ?? this.announce(writePrivate));
    const name = `${record.id}.json`;
    const stored = encodeRecord(record);
    const size = Math.max(BLOCK, stored.length);
    const growth = (): number => size - (this.entries.get(name)?.size ?? 0);
    const fits = (): boolean => growth() <= 0 || this.used + growth() <= this.limit;
    await this.sweep(fits() ? SWEEP : 1000);
    if ((await this.inspect(name))?.ended) return false;
    if (!fits()) throw new Failure('overloaded', `The task store is full at ${this.limit} bytes (--store-size)`);
    // Counted first, so that writes at once cannot pass the limit together.
    const before = this.entries.get(name);
    this.note(name, { size, expiresAt: record.expiresAt, ended: record.ended });
    await writePrivate(join(this.folder, name), stored).catch((error) => {
      this.note(name, before);
      throw error;
    });
    return true;
  }

  /** Says that this process runs, as `FORMAT PID SCOPE`. */
  private announce(write: (path: string, text: string) => Promise<void>): Promise<void> {
    const path = join(this.folder, `${this.instance}.alive`);
    this.announced = pidScope().then((scope) => write(path, `1 ${process.pid} ${scope}`));
    this.announced.catch(() => {
      this.announced = undefined;
    });
    return this.announced;
  }

  private beat(): void {
    // In place, which works on a full disk too.
    const touch = (path: string, text: string): Promise<void> =>
      writeFile(path, text, { flag: 'r+' }).catch(() => writePrivate(path, text));
    if (this.announced) this.announce(touch);
    this.sweep(SWEEP).catch((error) => this.log.debug(`Expired tasks were not removed: ${describe(error)}`));
  }

  private note(name: string, entry: Entry | undefined): void {
    this.used += (entry?.size ?? 0) - (this.entries.get(name)?.size ?? 0);
    if (entry) this.entries.set(name, entry);
    else this.entries.delete(name);
  }

  private async inspect(name: string): Promise<Entry | undefined> {
    const file = await open(join(this.folder, name)).catch(ifMissing);
    if (!file) return undefined;
    try {
      const [{ size, mtimeMs }, { buffer }] = await Promise.all([file.stat(), file.read(Buffer.alloc(HEAD_SIZE))]);
      return { size: Math.max(BLOCK, size), expiresAt: mtimeMs + LITTER, ended: false, ...headOf(buffer) };
    } finally {
      await file.close();
    }
  }

  /** Removes what has expired and counts what other processes have written, unless that was done within `age`. */
  private async sweep(age: number): Promise<void> {
    if (performance.now() - this.sweptAt < age) return;
    this.sweeping ??= this.recount().finally(() => {
      this.sweeping = undefined;
    });
    await this.sweeping;
  }

  private async recount(): Promise<void> {
    const listed = (await readdir(this.folder).catch(ifMissing)) ?? [];
    const names = new Set(listed.filter((name) => OURS.test(name)));
    for (const name of this.entries.keys()) if (!names.has(name)) this.note(name, undefined);
    for (const name of names) {
      const known = this.entries.get(name);
      const entry = known?.ended ? known : await this.inspect(name);
      const expired = entry !== undefined && entry.expiresAt <= Date.now();
      if (expired) await rm(join(this.folder, name), { force: true });
      this.note(name, expired ? undefined : entry);
    }
    this.sweptAt = performance.now();
  }
}
