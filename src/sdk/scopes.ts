import type { AuthInfo } from '../embedded/auth-info.js';
import { Failure } from '../protocol/errors.js';
import type { Challenge } from './types.js';

/** `requireScopes` lets in whoever has no `authInfo`. That suits this machine's user, but not a stranger. */
export const NO_SCOPES: AuthInfo = { token: '', clientId: 'anonymous', scopes: [] };

function quoted(text: string): string {
  return `"${text.replace(/[^ !#-[\]-~]/g, '')}"`;
}

function metadataUrl({ resourceMetadataUrl, resource }: Partial<AuthInfo> = {}): string | undefined {
  if (resourceMetadataUrl || !resource?.protocol.startsWith('http')) return resourceMetadataUrl;
  return `${resource.origin}/.well-known/oauth-protected-resource${resource.pathname.replace(/\/$/, '')}`;
}

/** The refusal of RFC 6750, which tells a client which scopes to ask for. */
export function insufficientScope(challenge: Challenge, authInfo: AuthInfo | undefined): Failure {
  const { errorDescription = 'Insufficient scope' } = challenge;
  const scope = challenge.scopes.join(' ');
  const metadata = metadataUrl(authInfo);
  const fields = [`error_description=${quoted(errorDescription)}`, `scope=${quoted(scope)}`];
  if (metadata) fields.push(`resource_metadata=${quoted(metadata)}`);
  return new Failure('forbidden', `${errorDescription}: this needs ${scope}`, {
    headers: { 'www-authenticate': `Bearer error="insufficient_scope", ${fields.join(', ')}` },
  });
}
