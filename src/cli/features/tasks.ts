import type { TaskOptions } from '../../api/durability.js';
import type { Feature } from '../plan.js';

export const tasks: Feature<TaskOptions> = {
  options(command) {
    command
      .optionsGroup('Tasks and replicas:')
      .option('--task-after <duration>', 'a call this old becomes a task, or "never" (default: 20s)')
      .option('--task-ttl <duration>', 'how long a task may run, and its result is then kept (default: 24h)')
      .option('--store <where>', 'a folder, or a redis:// or valkey:// URL (default: $XDG_STATE_HOME/mcp-ferry)')
      .option('--store-size <size>', 'the most that tasks take in a folder (default: 1GiB)');
  },
  apply({ taskAfter, taskTtl, store, storeSize }, plan) {
    // No option, since other users of a machine can read a command line.
    const replicaSecret = process.env.MCP_FERRY_REPLICA_SECRET?.trim();
    Object.assign(plan.outlet, { taskAfter, taskTtl, store, storeSize, replicaSecret });
  },
};
