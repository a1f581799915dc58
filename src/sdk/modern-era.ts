/**
 * Makes a 2.x server speak 2026-07-28 over a transport of ours. Only the SDK's own entry points can set a server's era,
 * and its `serveStdio` would drop `authInfo` and skip scope checks, so we let it set the era and nothing else.
 */
import { UsageError } from '../protocol/errors.js';
import { modernMeta } from '../protocol/meta.js';
import { optional } from '../protocol/optional.js';
import { MODERN } from '../protocol/versions.js';
import type { Core, ServerTransport } from './types.js';

const PACKAGE = '@modelcontextprotocol/server';

export function unsupportedSdk(what: string): UsageError {
  return new UsageError(`This version of ${PACKAGE} cannot be hosted safely: ${what}. Use 2.6, or update mcp-ferry`);
}

type Sdk = [typeof import('@modelcontextprotocol/server'), typeof import('@modelcontextprotocol/server/stdio')];

export function loadSdk(): Promise<Sdk> {
  return optional('An SDK 2.x server', [PACKAGE], () =>
    Promise.all([import('@modelcontextprotocol/server'), import('@modelcontextprotocol/server/stdio')]),
  );
}

export async function makeModern(core: Core): Promise<void> {
  const [{ McpServer }, { serveStdio }] = await loadSdk();
  await new Promise<void>((resolve, reject) => {
    const connect = async (): Promise<void> => resolve();
    const standIn = Object.create(McpServer.prototype, { server: { value: core }, connect: { value: connect } });
    const nothing = async (): Promise<void> => {};
    const wire: ServerTransport = { start: nothing, send: nothing, close: nothing };
    serveStdio(() => standIn, { transport: wire as never, onerror: reject });
    wire.onmessage?.({ jsonrpc: '2.0', id: 0, method: 'server/discover', params: { _meta: modernMeta().value } });
  });
  if (core.getNegotiatedProtocolVersion?.() !== MODERN) throw unsupportedSdk('its era could not be set');
}
