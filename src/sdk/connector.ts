import { authInfoOf } from '../embedded/auth-info.js';
import type { Changes } from '../embedded/changes.js';
import { UsageError } from '../protocol/errors.js';
import type { Connector } from '../protocol/link.js';
import { type Context, LOCAL, type Principal } from '../protocol/service.js';
import type { Era } from '../protocol/versions.js';
import { LegacyServerLink, ModernServerLink } from './changing-links.js';
import { selfCheck } from './self-check.js';
import { coreOf, isV2, type SdkFactory, type SdkServer } from './types.js';

/** A server holds one connection's state, so a second use would mix two callers. */
const used = new WeakSet<SdkServer>();

/** Each link is an instance of the server, made for one principal and its scopes. */
export function sdkConnector(factory: SdkFactory, changes: Changes, context: Context): Connector {
  let checked: Promise<void> | undefined;

  async function make(era: Era, principal: Principal): Promise<SdkServer> {
    const authInfo = authInfoOf(principal);
    const server = await factory({ era, principal, ...(authInfo && { authInfo }) });
    if (typeof server?.connect !== 'function' || typeof coreOf(server).getCapabilities !== 'function') {
      throw new UsageError('The factory given to fromSdk must return an McpServer or a Server');
    }
    if (used.has(server)) {
      throw new UsageError('The factory given to fromSdk returned the same server twice. Make a new one inside it');
    }
    used.add(server);
    if (isV2(coreOf(server))) {
      checked ??= selfCheck(context);
      await checked;
    }
    return server;
  }

  return {
    kind: 'embedded',
    open: (era, principal) =>
      new (era === 'modern' ? ModernServerLink : LegacyServerLink)(context, () => make(era, principal), changes),
    // The instance made at start, with no authInfo, must not serve a token that happens to be named "local".
    partition: (principal) => (principal === LOCAL ? '' : `scopes ${principal.scopes.toSorted().join(' ')}`),
  };
}
