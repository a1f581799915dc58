/** Ends our children's process groups if this process dies with no chance to, as under kill -9. POSIX only. */
import { type ChildProcess, spawn } from 'node:child_process';
import type { Socket } from 'node:net';

/** Each line is the whole list of groups. End of input means that we are gone. */
const SCRIPT = `trap '' INT TERM HUP
while read -r line; do groups=$line; done
[ -n "$groups" ] || exit 0
kill -s TERM -- $groups; sleep 2; kill -s KILL -- $groups`;

const groups = new Set<number>();
let reaper: ChildProcess | undefined;

function report(): void {
  if (!reaper) {
    reaper = spawn('/bin/sh', ['-c', SCRIPT], {
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
      env: {},
      cwd: '/',
    });
    // An image with no shell does without: its children end with the container.
    const started = reaper;
    const lost = (): void => {
      if (reaper === started) reaper = undefined;
    };
    reaper.on('error', lost).unref();
    reaper.on('exit', (_status, signal) => {
      lost();
      if (signal && groups.size > 0) report();
    });
    (reaper.stdin as Socket | null)?.on('error', () => {}).unref();
  }
  reaper.stdin?.write(`${[...groups].map((group) => -group).join(' ')}\n`);
  if (groups.size > 0) return;
  reaper.stdin?.end();
  reaper = undefined;
}

export function watchGroup(group: number): void {
  groups.add(group);
  report();
}

export function forgetGroup(group: number): void {
  if (groups.delete(group)) report();
}
