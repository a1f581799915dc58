import type { Log } from '../protocol/log.js';
import type { Notification } from '../protocol/message.js';
import { LOG_LEVELS } from '../protocol/meta.js';
import { LOG } from '../protocol/methods.js';
import type { Peer } from '../protocol/service.js';

const SHOWN = 1000;

/** Takes the server's log messages that are for no client. Structured data may hold arguments, and is left out. */
export function operatorPeer(log: Log): Peer {
  return {
    notify({ method, params }: Notification): void {
      if (method !== LOG) return;
      const severity = LOG_LEVELS.indexOf(params.get('level')?.string ?? '');
      const level = severity <= 0 ? 'debug' : severity < LOG_LEVELS.indexOf('warning') ? 'info' : 'warn';
      const text = params.get('data')?.string?.slice(0, SHOWN) ?? '(structured data)';
      log[level](text, { from: 'server', logger: params.get('logger')?.string?.slice(0, 100) });
    },
  };
}
