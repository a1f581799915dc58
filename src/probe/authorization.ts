/** What a server asks of a stranger, and whether a client could log in by what it says (RFC 9728). */
import { RESOURCE_METADATA, resourceMetadataUrl } from '../auth/challenge.js';
import type { Bytes } from '../json/bytes.js';
import type { Json } from '../json/json.js';
import type { Address } from '../outbound/address.js';
import { BadMessage, parse } from '../protocol/decode.js';
import { describe, Failure } from '../protocol/errors.js';
import { shorten } from './examination.js';
import type { Authorization } from './report.js';
import type { Sounder } from './sounder.js';

const MAX_DOCUMENT = 2 ** 20;

function strings(list: Json | undefined): string[] {
  return (list?.items ?? []).slice(0, 100).flatMap(({ string }) => (string === undefined ? [] : shorten(string)));
}

/** The document at `url`, or what is there instead. */
async function fetchMetadata(sounder: Sounder, url: URL): Promise<Json | string> {
  const answer = await sounder.document(url, MAX_DOCUMENT);
  if (answer instanceof Failure) return describe(answer);
  if (answer.status !== 200) return `HTTP ${answer.status}`;
  try {
    const json = parse(answer.body as Bytes);
    return json.type === 'object' ? json : 'not a JSON object';
  } catch (error) {
    if (error instanceof BadMessage) return 'not JSON';
    throw error;
  }
}

/** `sounder` sends no credentials, and `challenge` is the `WWW-Authenticate` of the 401 that it got. */
export async function checkAuthorization(sounder: Sounder, address: Address, challenge = ''): Promise<Authorization> {
  const { exam } = sounder;
  const { url } = address;
  exam.settings.onStep('reading its protected-resource metadata');
  const { checkResourceAllowed, extractWWWAuthenticateParams } = await import('@modelcontextprotocol/client');
  const refusal = new Response(null, { headers: { 'www-authenticate': challenge } });
  const { resourceMetadataUrl: named, scope } = extractWWWAuthenticateParams(refusal);
  const wanted: Authorization = {
    kind: 'oauth',
    challenge: shorten(challenge) || undefined,
    scopes: scope?.split(' '),
  };
  if (named && named.origin !== url.origin) {
    exam.report.notes.push(`Not checked: its metadata, which is on another origin (${shorten(named.origin)})`);
    return wanted;
  }
  if (!named && /resource_metadata\s*=/i.test(challenge)) {
    exam.found('broken-metadata', `resource_metadata is not a URL in WWW-Authenticate: ${challenge}`);
  }
  const usual = new Set([url, new URL('/', url)].map(resourceMetadataUrl));
  for (const place of named ? [named] : [...usual].map((text) => new URL(text))) {
    const metadata = await fetchMetadata(sounder, place);
    const broken = (problem: string): void => exam.found('broken-metadata', `${place.pathname}: ${problem}`);
    if (typeof metadata === 'string') {
      if (!named) continue;
      broken(metadata);
      return wanted;
    }
    const resource = metadata.get('resource')?.string ?? '';
    const issuers = strings(metadata.get('authorization_servers'));
    if (!URL.canParse(resource)) broken('"resource" is missing, or is not a URL');
    else if (!address.socketPath && !checkResourceAllowed({ requestedResource: url, configuredResource: resource })) {
      broken(`"resource" is ${resource}, which does not cover ${exam.report.target}`);
    }
    if (issuers.length === 0) broken('"authorization_servers" names no issuer');
    for (const issuer of issuers) if (!/^https?:\/\/./i.test(issuer)) broken(`the issuer ${issuer} is not a URL`);
    return { ...wanted, issuers, scopes: wanted.scopes ?? strings(metadata.get('scopes_supported')) };
  }
  exam.found('no-metadata', `HTTP 401 names no resource_metadata, and ${RESOURCE_METADATA} has none`);
  return { ...wanted, kind: 'other' };
}
