import { Changes } from '../embedded/changes.js';
import { type EmbeddedSource, embeddedSource } from '../embedded/source.js';
import { UsageError } from '../protocol/errors.js';
import { sdkConnector } from '../sdk/connector.js';
import type { SdkFactory } from '../sdk/types.js';
import { bridgeOptions, type PoolOptions } from './pool-options.js';

/**
 * A server written with the official SDK, 2.x or 1.x. The factory runs once for each principal and set of scopes, or
 * for each legacy session. There are at most 1,000 instances, and idle ones are closed.
 */
export function fromSdk(factory: SdkFactory, options: PoolOptions = {}): EmbeddedSource {
  if (typeof factory !== 'function') {
    throw new UsageError('fromSdk takes a function that makes a server, such as () => new McpServer(...)');
  }
  const changes = new Changes();
  return embeddedSource((context) => sdkConnector(factory, changes, context), changes, bridgeOptions(options));
}
