import { gathering, type Redis, storeDown } from './redis.js';
import { decodeRecord, encodeRecord, HEAD_SIZE, type TaskRecord, type TaskStore } from './task-store.js';

const PUT = `
if string.find(redis.call('GETRANGE', KEYS[1], 0, ${HEAD_SIZE}), '"ended":true', 1, true) then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1`;

function failed(error: unknown): never {
  throw storeDown(error);
}

/** One key a task, which the store itself expires. The connection is its giver's to close. */
export class RedisTasks implements TaskStore {
  constructor(
    private readonly redis: Redis,
    readonly isAlive: (instance: string) => Promise<boolean>,
  ) {}

  async put(record: TaskRecord): Promise<boolean> {
    const left = Math.max(1, record.expiresAt - Date.now());
    return (await this.redis.eval(PUT, 1, `ferry:task:${record.id}`, encodeRecord(record), left).catch(failed)) === 1;
  }

  async get(id: string): Promise<TaskRecord | undefined> {
    const stored = await gathering(this.redis).getBuffer(`ferry:task:${id}`).catch(failed);
    return stored ? decodeRecord(id, stored) : undefined;
  }

  async close(): Promise<void> {}
}
