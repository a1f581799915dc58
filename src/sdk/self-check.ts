import { Json } from '../json/json.js';
import { within } from '../protocol/cancel.js';
import { Failure } from '../protocol/errors.js';
import { FERRY } from '../protocol/identity.js';
import { newRequest, type Response } from '../protocol/message.js';
import { modernMeta } from '../protocol/meta.js';
import { type Context, ownCall } from '../protocol/service.js';
import { loadSdk, unsupportedSdk } from './modern-era.js';
import { ServerLink } from './server-link.js';

/** Only stops a hang. */
const CHECK_TIME = 60_000;

/**
 * How we host a 2.x server is not part of the SDK's documented interface. So before one is served, a server of our own
 * must show that a scope is enforced and that a tool learns who calls. Rejects with a UsageError.
 */
export async function selfCheck(context: Context): Promise<void> {
  const [{ McpServer, requireScopes }] = await loadSdk();
  const link = new ServerLink({ ...context, trace: undefined, maxMessage: Infinity }, 'modern', async () => {
    const server = new McpServer(FERRY);
    server.registerTool('who', { scopeChallenge: requireScopes('check') }, ({ http }) => ({
      content: [{ type: 'text', text: `${http?.authInfo?.clientId}` }],
    }));
    return server;
  });
  const request = newRequest('tools/call', Json.object({ name: 'who', _meta: modernMeta() }));
  const call = (scopes: string[]): Promise<Response | Failure> =>
    within(CHECK_TIME, 'No answer', (cancel) => link.request(request, ownCall({ id: 'self', scopes }, cancel))).catch(
      Failure.from,
    );
  const [refused, allowed] = [await call([]), await call(['check'])];
  await link.close();
  if (!(refused instanceof Failure && refused.kind === 'forbidden')) throw unsupportedSdk('a scope was not enforced');
  const seen = allowed instanceof Failure ? undefined : allowed.result?.get('content')?.items[0]?.get('text')?.string;
  if (seen !== 'self') throw unsupportedSdk('authInfo did not reach a tool');
}
