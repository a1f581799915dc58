/** Files that outlive the process: only their owner reads them, and a crash leaves the old text or the new. */
import { randomUUID } from 'node:crypto';
import { mkdir, open, rename, rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, isAbsolute, join } from 'node:path';

/** `$XDG_STATE_HOME/mcp-ferry`, or a path under it. Nothing is created. */
export function stateFolder(...under: readonly string[]): string {
  const { XDG_STATE_HOME = '', LOCALAPPDATA } = process.env;
  const usual = (process.platform === 'win32' && LOCALAPPDATA) || join(homedir(), '.local', 'state');
  // The XDG specification has a relative path ignored.
  return join(isAbsolute(XDG_STATE_HOME) ? XDG_STATE_HOME : usual, 'mcp-ferry', ...under);
}

/** Creates a folder and its missing parents, for the owner alone. */
export async function privateFolder(path: string): Promise<void> {
  await mkdir(path, { recursive: true, mode: 0o700 });
}

/** Replaces a file in one step, once its content is on the disk. Creates its folder if need be. */
export async function writePrivate(path: string, content: string | Uint8Array): Promise<void> {
  await privateFolder(dirname(path));
  const unfinished = `${path}.${randomUUID()}.tmp`;
  try {
    const file = await open(unfinished, 'wx', 0o600);
    try {
      await file.writeFile(content);
      await file.sync();
    } finally {
      await file.close();
    }
    await rename(unfinished, path);
  } catch (error) {
    await rm(unfinished, { force: true });
    throw error;
  }
}

/** For `catch`: a missing file gives undefined, and any other error stands. */
export function ifMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code !== 'ENOENT') throw error;
}
