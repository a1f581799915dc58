/** What is kept of a task, and what keeps it. */
import { fromBuffer, toBuffer } from '../json/bytes.js';
import { Json } from '../json/json.js';
import { Failure } from '../protocol/errors.js';

const VERSION = 1;

export interface TaskRecord {
  /** The instance that runs it, a dot, and a random UUID. */
  readonly id: string;
  /** In milliseconds since the epoch. */
  readonly expiresAt: number;
  /** Once true, the record never changes. */
  readonly ended: boolean;
  /** A digest of whom it belongs to. */
  readonly holder: string;
  /** The server's own id for it, if the server made it. */
  readonly upstream?: Json | undefined;
  /** As `tasks/get` gives it. */
  readonly task: Json;
}

/** Every method rejects with a Failure while the store cannot be used. */
export interface TaskStore {
  /** Gives false, and changes nothing, if the task is already stored as ended. */
  put(record: TaskRecord): Promise<boolean>;
  /** Undefined if there is none, or it has expired. */
  get(id: string): Promise<TaskRecord | undefined>;
  /** Whether the outlet that made a task still runs. A dead one is known within seconds. */
  isAlive(instance: string): Promise<boolean>;
  close(): Promise<void>;
}

/** A stored record starts with what a store needs to know of it, within this many bytes. */
export const HEAD_SIZE = 80;
const HEAD = /^\{"version":(\d+),"expiresAt":(\d+),"ended":(true|false),/;

export function headOf(stored: Buffer): Pick<TaskRecord, 'expiresAt' | 'ended'> | undefined {
  const match = HEAD.exec(stored.toString('latin1', 0, HEAD_SIZE));
  return match ? { expiresAt: Number(match[2]), ended: match[3] === 'true' } : undefined;
}

export function encodeRecord({ expiresAt, ended, holder, upstream, task }: TaskRecord): Buffer {
  return toBuffer(Json.object({ version: VERSION, expiresAt, ended, holder, upstream, task }).bytes);
}

/** Undefined if it has expired. Throws a Failure if it cannot be read. */
export function decodeRecord(id: string, stored: Buffer): TaskRecord | undefined {
  let json = Json.EMPTY;
  let cause: unknown;
  try {
    json = Json.parse(fromBuffer(stored), 2);
  } catch (error) {
    cause = error;
  }
  const version = json.get('version')?.number ?? VERSION;
  if (version !== VERSION)
    throw new Failure('internal', `The task is stored in format ${version}, which this mcp-ferry cannot read`);
  const [head, holder, task] = [headOf(stored), json.get('holder')?.string, json.get('task')];
  if (!head || holder === undefined || !task) throw new Failure('internal', 'The stored task is damaged', { cause });
  return head.expiresAt > Date.now() ? { id, ...head, holder, upstream: json.get('upstream'), task } : undefined;
}
