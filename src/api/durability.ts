/** Puts together an outlet's tasks, its store and its replicas. */
import { resolve } from 'node:path';
import { UsageError } from '../protocol/errors.js';
import type { Context, Middleware } from '../protocol/service.js';
import { byteCount, type Duration, milliseconds, type Size } from '../protocol/units.js';
import { OutletReplicas } from '../replicas/outlet-replicas.js';
import { stateFolder } from '../stores/files.js';
import { isRedisUrl } from '../stores/redis.js';
import type { TaskStore } from '../stores/task-store.js';
import { OutletTasks } from '../tasks/outlet-tasks.js';

/** Within what one timer can wait. */
const MAX_TTL = 24 * 86_400_000;

/** What lets calls outlive connections, restarts and replicas. */
export interface TaskOptions {
  /** A `tools/call` this old becomes a task, for clients that declare tasks; `never` for none. Default: `20s`. */
  taskAfter?: Duration | undefined;
  /** How long a task may run, and how long its result is then kept. Default: `24h`. */
  taskTtl?: Duration | undefined;
  /** A folder, or a `redis://` or `valkey://` URL that replicas share. Default: `$XDG_STATE_HOME/mcp-ferry`. */
  store?: string | undefined;
  /** The most that tasks take in a folder. Default: `1GiB`. */
  storeSize?: Size | undefined;
  /** Replicas take forwarded requests only from those that have the same secret. Default: from any with the store. */
  replicaSecret?: string | undefined;
}

export interface Durability {
  readonly replicas: OutletReplicas | undefined;
  /** The layers in front of an outlet's middleware, and those behind it. */
  readonly outer: readonly Middleware[];
  readonly inner: readonly Middleware[];
  /** Whether work goes on that no open request shows. */
  busy(): boolean;
  /** Fails the tasks that still run, and tells other replicas not to forward any more. */
  retire(): Promise<void>;
}

/** Starts nothing. Throws UsageError. */
export function durability(options: TaskOptions, context: Context): Durability {
  const { taskAfter, store, replicaSecret = '' } = options;
  const after = taskAfter === 'never' ? Infinity : milliseconds(taskAfter ?? '20s', '--task-after');
  const ttl = milliseconds(options.taskTtl ?? '24h', '--task-ttl');
  if (ttl > MAX_TTL) throw new UsageError('--task-ttl can be at most 24d');
  const size = byteCount(options.storeSize ?? '1GiB', '--store-size');
  const replicas = isRedisUrl(store) ? new OutletReplicas(store, replicaSecret, context) : undefined;
  if (!replicas && (store === '' || store?.includes('://')))
    throw new UsageError('--store takes a folder, or a redis://, rediss://, valkey:// or valkeys:// URL');
  const folder = replicas || store === undefined ? undefined : resolve(store, 'tasks');

  async function openStore(onLoss: () => void): Promise<TaskStore> {
    if (replicas) return replicas.store(onLoss);
    const { FileTasks } = await import('../stores/file-tasks.js');
    return new FileTasks(folder ?? stateFolder('tasks'), size, context.instance, context.log);
  }

  const tasks = new OutletTasks(
    {
      after,
      ttl,
      prefersSessions: taskAfter === undefined && store === undefined,
      openStore,
      route: (request, call, here) => (replicas ? replicas.route(request, call, here) : here(request, call)),
    },
    context,
  );
  return {
    replicas,
    outer: replicas ? [replicas.outer, tasks.outer] : [tasks.outer],
    inner: replicas ? [tasks.inner, replicas.inner] : [tasks.inner],
    busy: () => tasks.busy || (replicas?.busy ?? false),
    async retire() {
      await tasks.close();
      await replicas?.retire();
    },
  };
}
