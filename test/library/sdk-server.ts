/** A server as someone would write it for the SDK's own handler. */
import { once } from 'node:events';
import { type AuthInfo, inputRequired, McpServer, requireScopes } from '@modelcontextprotocol/server';
import { z } from 'zod';
import { text } from './clients.js';

/** A token is `user.scope.scope`. */
export function authInfoFor(authorization: string | null | undefined): AuthInfo | undefined {
  const token = authorization?.replace('Bearer ', '');
  if (!token) return undefined;
  const [sub, ...scopes] = token.split('.');
  return { token, clientId: 'app', scopes, extra: { sub }, resource: new URL('https://mcp.example.com/mcp') };
}

export function buildServer(events: string[] = []): McpServer {
  const capabilities = { logging: {}, resources: { subscribe: true } };
  const server = new McpServer({ name: 'notes', version: '1.0.0' }, { capabilities });
  const region = z.object({ region: z.string().meta({ 'x-mcp-header': 'Region' }) });
  server.registerTool('where', { inputSchema: region }, (args) => text(args.region));
  server.registerTool('who', {}, ({ http }) =>
    text(JSON.stringify({ auth: http?.authInfo, trace: http?.req?.headers.get('x-trace') })),
  );
  server.registerTool('erase', { scopeChallenge: requireScopes('write', 'admin') }, () => {
    events.push('erased');
    return text('erased');
  });
  const later = async ({ authInfo }: { authInfo?: AuthInfo }): Promise<{ scopes: [string] } | undefined> =>
    authInfo?.scopes.includes('write') ? undefined : { scopes: ['write'] };
  server.registerTool('later', { scopeChallenge: later }, () => text('let in'));
  const broken = (): never => {
    throw new Error('The policy store is down');
  };
  server.registerTool('unchecked', { scopeChallenge: broken }, () => {
    events.push('ran unchecked');
    return text('');
  });
  server.registerResource('secret', 'note:secret', { scopeChallenge: requireScopes('read') }, (uri) => ({
    contents: [{ uri: uri.href, text: 'hidden' }],
  }));
  server.registerPrompt('greet', { scopeChallenge: requireScopes('read') }, () => ({ messages: [] }));
  server.registerTool('chatty', {}, async ({ mcpReq }) => {
    const progressToken = mcpReq._meta?.progressToken;
    if (progressToken !== undefined) {
      await mcpReq.notify({ method: 'notifications/progress', params: { progressToken, progress: 1 } });
    }
    await mcpReq.log('debug', 'quiet');
    await mcpReq.log('error', 'loud');
    return text('done');
  });
  server.registerTool('wait', {}, async ({ mcpReq }) => {
    events.push('waiting');
    await once(mcpReq.signal, 'abort');
    events.push('aborted');
    return text('late');
  });
  server.registerTool('ask', {}, ({ mcpReq }) => {
    if (mcpReq.inputResponses) return text(`${mcpReq.requestState()} ${JSON.stringify(mcpReq.inputResponses.who)}`);
    const requestedSchema = { type: 'object', properties: { name: { type: 'string' } } } as const;
    const who = inputRequired.elicit({ message: 'Name?', requestedSchema });
    return inputRequired({ inputRequests: { who }, requestState: 'first' });
  });
  server.registerTool('fail', {}, () => {
    throw new Error('No such note');
  });
  server.registerTool('grow', {}, () => {
    server.registerTool('grown', {}, () => text(''));
    return text('');
  });
  server.server.onclose = () => void events.push('closed');
  return server;
}
