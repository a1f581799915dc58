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
      let closed = false;
      return wrap(bridge, {
        async start() {
          // A server that needs an authenticated caller may fail for this one and still work for its own.
          await checkTools(bridge, context.log).catch((error) => {
            const usage = usageErrorIn(error);
            if (usage) throw usage;
            if (!closed) context.log.warn(`The tools could not be checked at start: ${describe(error)}`);
          });
          await bridge.start();
        },
        close() {
          closed = true;
          return bridge.close();
        },
      });
    },
  };
}
