import { setImmediate as nextTurn } from 'node:timers/promises';
import { Bridge, type BridgeOptions } from '../eras/bridge.js';
import { describe, UsageError } from '../protocol/errors.js';
import type { Connector } from '../protocol/link.js';
import { type Context, type Source, wrap } from '../protocol/service.js';
import type { Changes, Notifier } from './changes.js';
import { checkTools } from './tool-check.js';

/** A server in this process. */
export interface EmbeddedSource extends Source {
  readonly notify: Notifier;
}

/** The fault in how we were called that led to `error`, if one did. */
function usageErrorIn(error: unknown): UsageError | undefined {
  if (error instanceof UsageError) return error;
  return error instanceof Error ? usageErrorIn(error.cause) : undefined;
}

export function embeddedSource(
  connect: (context: Context) => Connector,
  changes: Changes,
  options: BridgeOptions,
): EmbeddedSource {
  return {
    notify: changes.notifier,
    open(context) {
      const bridge = new Bridge(connect(context), context, options);
      let started = false;
      let closed = false;
      return wrap(bridge, {
        async start() {
          // On HTTP, a server that needs an authenticated caller may fail for this one and work for its own.
          await checkTools(bridge, context.log).catch((error) => {
            const usage = usageErrorIn(error);
            if (usage) throw usage;
            if (context.local && error.kind === 'unavailable' && !closed) throw error;
            if (!closed) context.log.warn(`The tools could not be checked at start: ${describe(error)}`);
          });
          // A new link compares its lists a turn after it opens, and would announce a change made in that turn twice.
          await nextTurn();
          await bridge.start();
          started = true;
        },
        // That the server failed for one caller says nothing of the next.
        status: () => (started ? { ready: true } : { ready: false, reason: 'Starting' }),
        close() {
          closed = true;
          return bridge.close();
        },
      });
    },
  };
}
