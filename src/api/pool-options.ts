import type { BridgeOptions, Isolation } from '../eras/bridge.js';
import { UsageError } from '../protocol/errors.js';
import { type Duration, milliseconds, wholeCount } from '../protocol/units.js';
import { driveTasks, prefersTasks } from '../tasks/driver.js';

export const ISOLATIONS: readonly Isolation[] = ['session', 'principal', 'shared'];

/** Who shares an instance of the server, and how many there may be. */
export interface PoolOptions {
  /** By default, each legacy session has an instance of its own, and modern callers share by principal. */
  isolate?: Isolation | undefined;
  /** The most instances at once. At the cap, the longest idle one is ended. Default for a command: 32. */
  maxChildren?: number | undefined;
  /** A principal's instance is ended after this long with no work. Default: `30m`. */
  childIdle?: Duration | undefined;
  /** Keeps one unused child warm for the next client. Default: true. */
  spare?: boolean | undefined;
}

/** Throws UsageError. */
export function bridgeOptions({ isolate, maxChildren: size, childIdle, spare }: PoolOptions): BridgeOptions {
  if (isolate !== undefined && !ISOLATIONS.includes(isolate)) {
    throw new UsageError(`--isolate must be one of ${ISOLATIONS.join(', ')}`);
  }
  if (size !== undefined) wholeCount(size, '--max-children');
  const idle = childIdle === undefined ? undefined : milliseconds(childIdle, '--child-idle');
  const pool = { isolate, size, idle, spare };
  return { ...pool, modern: driveTasks, prefersModern: prefersTasks };
}
