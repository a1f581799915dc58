/** Changes to stored logins. One process at a time makes them, so that a rotating token is spent once. */
import { rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { lock } from 'proper-lockfile';
import { Failure } from '../protocol/errors.js';
import type { Log } from '../protocol/log.js';
import { privateFolder, writePrivate } from '../stores/files.js';
import { LOGINS_VERSION, type Login, type LoginFile, readLogins } from './logins.js';

/** A lock whose holder has not touched it for this long was left by a process that died. */
const STALE = 15_000;
const POLL = 100;
const MAX_LOGINS = 8;

function isSame(one: Login, other: Login): boolean {
  const preset = ({ client }: Login): string | false => client.source === 'preset' && client.client_id;
  return (
    one.metadata.issuer === other.metadata.issuer && preset(one) === preset(other) && one.resource === other.resource
  );
}

/** Where a renewal keeps its results. */
export interface Keeper {
  readonly logins: readonly Login[];
  save(login: Login): Promise<void>;
  remove(login: Login): Promise<void>;
  /** Tells the processes that wait what the person has to do. */
  announce(prompt: string | undefined): Promise<void>;
}

class LockedFile implements Keeper {
  private file: LoginFile;

  constructor(private readonly path: string) {
    this.file = { logins: readLogins(path).logins };
  }

  get logins(): readonly Login[] {
    return this.file.logins;
  }

  save(login: Login): Promise<void> {
    return this.write({
      logins: [login, ...this.logins.filter((other) => !isSame(login, other))].slice(0, MAX_LOGINS),
    });
  }

  remove(login: Login): Promise<void> {
    return this.write({ logins: this.logins.filter((other) => other !== login) });
  }

  announce(prompt: string | undefined): Promise<void> {
    return this.write({ logins: this.logins, prompt });
  }

  private write(file: LoginFile): Promise<void> {
    this.file = file;
    if (file.logins.length === 0 && !file.prompt) return rm(this.path, { force: true });
    return writePrivate(this.path, `${JSON.stringify({ version: LOGINS_VERSION, ...file }, undefined, 2)}\n`);
  }
}

async function acquire(path: string, log: Log, signal: AbortSignal): Promise<() => Promise<void>> {
  const onCompromised = (): void => log.warn('Another process took over the lock on the stored login');
  for (let shown: string | undefined; ; ) {
    try {
      await privateFolder(dirname(path));
      return await lock(path, { realpath: false, stale: STALE, update: 1000, onCompromised });
    } catch (cause) {
      if ((cause as NodeJS.ErrnoException).code !== 'ELOCKED') {
        throw new Failure('unavailable', 'Logins cannot be stored; set XDG_STATE_HOME to a writable folder', { cause });
      }
    }
    const { prompt } = readLogins(path);
    if (prompt && prompt !== shown) log.warn(`Waiting for a login that another process started. ${prompt}`);
    shown = prompt;
    await sleep(POLL);
    signal.throwIfAborted();
  }
}

/** Runs `work` on the file as it stands once the lock is ours. `signal` ends the wait for it. */
export async function withLogins<T>(
  path: string,
  log: Log,
  signal: AbortSignal,
  work: (keeper: Keeper) => Promise<T>,
): Promise<T> {
  const release = await acquire(path, log, signal);
  try {
    return await work(new LockedFile(path));
  } finally {
    await release().catch(() => {});
  }
}
