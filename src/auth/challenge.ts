/** `WWW-Authenticate` (RFC 9110, RFC 6750), and the scope lists that it carries. */

/** What a server's refusal says about the token that it wants. */
export interface Challenge {
  readonly error?: string | undefined;
  readonly scope?: string | undefined;
  readonly metadataUrl?: string | undefined;
  /** It offers DPoP, and no plain bearer tokens. */
  readonly dpopOnly?: boolean | undefined;
}

const PART = /([\w!#$%&'*+.^`|~-]+)(?:[ \t]*=[ \t]*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?/g;

/** Reads the Bearer and DPoP challenges, wherever they stand among others. */
export function parseChallenge(value = ''): Challenge {
  const schemes: string[] = [];
  const fields = new Map<string, string>();
  for (const [, word = '', quoted, bare] of value.matchAll(PART)) {
    const name = word.toLowerCase();
    const text = quoted?.replace(/\\(.)/g, '$1') ?? bare;
    if (text === undefined) schemes.push(name);
    else if (text && !fields.has(name) && /^(?:bearer|dpop)$/.test(schemes.at(-1) ?? '')) fields.set(name, text);
  }
  return {
    error: fields.get('error'),
    scope: fields.get('scope'),
    metadataUrl: fields.get('resource_metadata'),
    dpopOnly: schemes.includes('dpop') && !schemes.includes('bearer'),
  };
}

export const RESOURCE_METADATA = '/.well-known/oauth-protected-resource';

/** Where RFC 9728 puts a resource's metadata. */
export function resourceMetadataUrl({ origin, pathname }: URL): string {
  return origin + RESOURCE_METADATA + pathname.replace(/\/$/, '');
}

/** The header of a refusal. Fields with no value are left out. */
export function bearerChallenge(fields: Readonly<Record<string, string | undefined>>): Record<string, string> {
  const parts = Object.entries(fields).flatMap(([name, value]) =>
    value ? ` ${name}="${value.replace(/["\\]/g, '\\$&')}"` : [],
  );
  return { 'www-authenticate': `Bearer${parts.join(',')}` };
}

/** Each scope of these space-separated lists, once. */
export function scopesOf(...lists: readonly (string | undefined)[]): string[] {
  return [...new Set(lists.flatMap((list) => list?.split(/\s+/) ?? []))].filter(Boolean);
}

/** Whether `held` has every scope of `wanted`. */
export function covers(held: string | undefined, wanted: string | undefined): boolean {
  return scopesOf(held, wanted).length === scopesOf(held).length;
}

/** Whether text can stand after `Bearer` in a header. */
export function isToken(text: unknown): text is string {
  return typeof text === 'string' && /^[!-~]+$/.test(text);
}
