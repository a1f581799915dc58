import { LRUCache } from 'lru-cache';
import { aliasUri, type Owned, splitUri } from '../../protocol/server-names.js';

const MAX_TEMPLATES = 10_000;

/** How many of a template's literal characters a URI has, in order; -1 if it cannot be an expansion of it. */
function fit(template: string, uri: string): number {
  const [first = '', ...rest] = template.split(/\{[^{}]*\}/);
  const last = rest.pop();
  if (last === undefined || !uri.startsWith(first)) return -1;
  let at = first.length;
  for (const literal of rest) {
    at = uri.indexOf(literal, at);
    if (at < 0) return -1;
    at += literal.length;
  }
  return uri.endsWith(last) && uri.length - last.length >= at ? [first, ...rest, last].join('').length : -1;
}

/**
 * Which server each resource URI stands for, as one audience has seen them. The first server to show a URI keeps it
 * as it is, even while that server is down. Another's is shown under an alias, which needs no memory.
 */
export class Owners {
  private readonly uris = new LRUCache<string, string>({
    maxSize: 2 ** 25,
    sizeCalculation: (_server, key) => key.length + 100,
  });
  private readonly templates = new LRUCache<string, Map<string, string>>({ max: 10_000 });

  constructor(private readonly exists: (server: string) => boolean) {}

  /** The URI under which to list a server's resource. */
  listed(audience: string, server: string, uri: string): string {
    return this.claim(audience, server, uri, this.live(this.uris.get(`${audience}\n${uri}`)));
  }

  /** The URI under which to show a server's link, which may be to what another's template stands for. */
  linked(audience: string, server: string, uri: string): string {
    return this.claim(audience, server, uri, this.find(audience, uri)?.server);
  }

  /** The text under which to list a server's template. */
  template(audience: string, server: string, template: string): string {
    const known = this.templates.get(audience) ?? new Map<string, string>();
    this.templates.set(audience, known);
    const owner = this.live(known.get(template)) ?? server;
    if (owner !== server || this.alias(template) || (known.size >= MAX_TEMPLATES && !known.has(template))) {
      return aliasUri(server, template);
    }
    known.set(structuredClone(template), server);
    return template;
  }

  /** The server that a client's URI or template stands for, and its own spelling of it. */
  find(audience: string, uri: string): Owned | undefined {
    const templates = this.templates.get(audience);
    const known = this.live(this.uris.get(`${audience}\n${uri}`)) ?? this.live(templates?.get(uri));
    if (known !== undefined) return { server: known, name: uri };
    let best = this.alias(uri);
    if (best) return best;
    let most = -1;
    for (const [template, server] of templates ?? []) {
      const literals = this.exists(server) ? fit(template, uri) : -1;
      if (literals > most) [best, most] = [{ server, name: uri }, literals];
    }
    return best;
  }

  private alias(uri: string): Owned | undefined {
    const owned = splitUri(uri);
    return owned && this.exists(owned.server) ? owned : undefined;
  }

  private claim(audience: string, server: string, uri: string, owner: string | undefined): string {
    if ((owner ?? server) !== server || splitUri(uri)) return aliasUri(server, uri);
    // A key that is a slice would pin the whole list.
    if (owner === undefined) this.uris.set(structuredClone(`${audience}\n${uri}`), server);
    return uri;
  }

  private live(server: string | undefined): string | undefined {
    return server !== undefined && this.exists(server) ? server : undefined;
  }
}
