import { bearerChallenge, resourceMetadataUrl } from '../auth/challenge.js';
import type { AuthInfo } from '../embedded/auth-info.js';
import { Failure } from '../protocol/errors.js';
import type { Challenge } from './types.js';

/** `requireScopes` lets in whoever has no `authInfo`. That suits this machine's user, but not a stranger. */
export const NO_SCOPES: AuthInfo = { token: '', clientId: 'anonymous', scopes: [] };

function metadataUrl({ resourceMetadataUrl: given, resource }: Partial<AuthInfo> = {}): string | undefined {
  return given || (resource?.protocol.startsWith('http') ? resourceMetadataUrl(resource) : undefined);
}

/** The refusal of RFC 6750, which tells a client which scopes to ask for. */
export function insufficientScope(challenge: Challenge, authInfo: AuthInfo | undefined): Failure {
  const { errorDescription = 'Insufficient scope' } = challenge;
  const scope = challenge.scopes.join(' ');
  const headers = bearerChallenge({
    error: 'insufficient_scope',
    error_description: errorDescription,
    scope,
    resource_metadata: metadataUrl(authInfo),
  });
  // As in the SDK, a challenge that cannot stand in a header is a fault in the server.
  if (/[^ -~]/.test(Object.values(headers).join())) throw new TypeError('A scope challenge must be printable ASCII');
  return new Failure('forbidden', `${errorDescription}: this needs ${scope}`, { headers });
}
