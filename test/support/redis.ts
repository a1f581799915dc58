/** A real redis-server on loopback. */
import { once } from 'node:events';
import { freePort } from './nginx.js';
import { folder, Running } from './processes.js';

export interface RedisServer extends AsyncDisposable {
  /** Such as `redis://127.0.0.1:6379`. */
  readonly url: string;
  /** Kills it. What it held is lost, unless it was started with `--appendonly yes`. */
  stop(): Promise<void>;
  /** Starts it again on the same port. */
  start(): Promise<void>;
}

/** `args` are further options of redis-server. */
export async function redis(...args: string[]): Promise<RedisServer> {
  const port = await freePort();
  const data = folder();
  const command = ['redis-server', '--bind', '127.0.0.1', '--port', `${port}`, '--dir', data.path, '--save', ''];
  let running: Running;
  const start = async (): Promise<void> => {
    running = new Running([...command, ...args]);
    while (!running.stdout.includes('Ready to accept connections')) {
      const event = await Promise.race([once(running.process.stdout, 'data'), running.exited]);
      if (!Array.isArray(event)) throw new Error(`redis-server ended:\n${running.stdout}${running.stderr}`);
    }
  };
  const stop = async (): Promise<void> => {
    running.process.kill('SIGKILL');
    await running.exited;
  };
  await start();
  return {
    url: `redis://127.0.0.1:${port}`,
    start,
    stop,
    [Symbol.asyncDispose]: () => stop().finally(data[Symbol.dispose]),
  };
}
