/** Connections to Redis or Valkey. The client library is loaded by the first one. */
import type { Redis } from 'iovalkey';
import { Failure, UsageError } from '../protocol/errors.js';
import type { Log } from '../protocol/log.js';
import { optional } from '../protocol/optional.js';

export type { Redis };

/** A store that takes longer than this to connect or to answer counts as down. */
const PATIENCE = 3000;

export function isRedisUrl(store: string | undefined): store is string {
  return /^(?:redis|valkey)s?:\/\//i.test(store ?? '');
}

/** The refusal for what needs a store that cannot be had. */
export function storeDown(cause?: unknown): Failure {
  return new Failure('overloaded', 'The store is unavailable; try again', { headers: { 'retry-after': '1' }, cause });
}

/** Gathers the commands of this turn of the event loop into one system call. */
export function gathering(client: Redis): Redis {
  const { stream } = client;
  if (stream && !stream.writableCorked) {
    stream.cork();
    setImmediate(() => stream.uncork());
  }
  return client;
}

/**
 * Resolves after the first try to connect, however that went. The client reconnects until `disconnect()`; while it is
 * down, each command rejects at once, and none is queued or sent twice. Outages go to `log`. Throws UsageError.
 */
export async function connectRedis(url: string, log?: Log): Promise<Redis> {
  // The URL may hold a password, so no message repeats it.
  if (!URL.canParse(url)) throw new UsageError('--store takes a folder, or a URL such as redis://host:6379/0');
  const { Redis } = await optional('--store redis://', ['iovalkey'], () => import('iovalkey'));
  const client = new Redis(url, {
    lazyConnect: true,
    enableOfflineQueue: false,
    autoResendUnfulfilledCommands: false,
    autoResubscribe: false,
    maxRetriesPerRequest: 0,
    connectTimeout: PATIENCE,
    disconnectTimeout: 100,
    commandTimeout: PATIENCE,
    socketTimeout: 2 * PATIENCE,
    keepAlive: 10_000,
    retryStrategy: (tries) => Math.min(100 * tries, 1000),
  });
  const store = new URL(url).host;
  let down = false;
  client.on('error', (error: Error) => {
    if (!down) log?.warn(`The store is unavailable: ${error.message}`, { store });
    down = true;
  });
  client.on('ready', () => {
    if (down) log?.info('The store is back', { store });
    down = false;
  });
  await client.connect().catch(() => {});
  return client;
}
