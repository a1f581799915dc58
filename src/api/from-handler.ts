import { Changes } from '../embedded/changes.js';
import type { Handler } from '../embedded/handler.js';
import { HandlerLink, type HandlerServer } from '../embedded/handler-link.js';
import { type EmbeddedSource, embeddedSource } from '../embedded/source.js';
import { UsageError } from '../protocol/errors.js';
import { FERRY } from '../protocol/identity.js';

/** What clients are told of the server. */
export interface HandlerOptions {
  /** Default: `mcp-ferry`. */
  name?: string | undefined;
  version?: string | undefined;
  instructions?: string | undefined;
  /** Clients use only what is named here. Default: `{ tools: { listChanged: true }, logging: {} }`. */
  capabilities?: Readonly<Record<string, object>> | undefined;
}

/** A link to a handler holds only a principal's subscriptions. */
const MAX_PRINCIPALS = 20_000;

/** A server made of one function, with no SDK. It sees revision 2026-07-28, whichever its clients speak. */
export function fromHandler<Extra extends string = never>(
  handler: Handler<Extra>,
  options: HandlerOptions = {},
): EmbeddedSource {
  if (typeof handler !== 'function') {
    throw new UsageError('fromHandler takes a function from a request to a result, such as ({ method }) => ({ ... })');
  }
  const server: HandlerServer = {
    handler: handler as Handler<string>,
    info: { name: options.name ?? FERRY.name, version: options.version ?? FERRY.version },
    capabilities: options.capabilities ?? { tools: { listChanged: true }, logging: {} },
    instructions: options.instructions,
    changes: new Changes(),
  };
  return embeddedSource(
    ({ maxMessage }) => ({ kind: 'embedded', open: () => new HandlerLink(server, maxMessage) }),
    server.changes,
    { isolate: 'principal', size: MAX_PRINCIPALS },
  );
}
