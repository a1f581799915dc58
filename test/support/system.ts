/** What the operating system says of a process. */
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';

/** A zombie counts as gone: in a container with no init, no one reaps it. */
function processes(): { pid: number; parent: number }[] {
  const rows = execFileSync('ps', ['-A', '-o', 'pid=,ppid=,stat='], { encoding: 'utf8' }).trim().split('\n');
  return rows
    .map((row) => row.trim().split(/\s+/))
    .filter(([pid, , state]) => !state?.startsWith('Z') && Number(pid) > 0)
    .map(([pid, parent]) => ({ pid: Number(pid), parent: Number(parent) }));
}

/** Those of `pids` that still run. */
export function living(pids: readonly number[]): number[] {
  return processes().flatMap(({ pid }) => (pids.includes(pid) ? [pid] : []));
}

export function descendants(root: number | undefined, all = processes()): number[] {
  return all.flatMap(({ pid, parent }) => (parent === root ? [pid, ...descendants(pid, all)] : []));
}

/** The most memory that it has held, in MB. Linux only. */
export function peakMemory(pid: number | undefined): number {
  return (Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) * 1024) / 1e6;
}
