import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { Json } from '../../json/json.js';
import { Failure } from '../../protocol/errors.js';
import { newRequest, type Request } from '../../protocol/message.js';
import { CLIENT_INFO, capabilitiesOf, metaOf, modernMeta } from '../../protocol/meta.js';
import { type Call, NO_PEER, type Service, type Session } from '../../protocol/service.js';
import { mirroredValue, valueText } from '../../wire/mirrored.js';
import { ToolCatalog } from '../../wire/tool-catalog.js';
import { type Params, UNKNOWN } from './rulebook.js';

/** A value that is longer is no header's, and each rule would have to scan it. */
const MAX_VALUE = 8192;
/** How long a schema is relied on, for servers that change their tools and do not say so. */
const FRESH = 10_000;

/** Reads mirrored arguments from a call's body. Which they are is in the tool's schema, as that caller is shown it. */
export class MirroredArguments {
  private readonly catalogs = new LRUCache<string | Session, ToolCatalog>({ max: 1000, ttl: FRESH });

  constructor(private readonly next: Service) {}

  /** Rejects with a Failure if the tools cannot be listed. */
  async of(request: Request, call: Call): Promise<Params> {
    const name = request.params.get('name')?.string ?? '';
    const catalog = this.catalog(request, call);
    const mirrors = catalog.peek(name) ?? (await call.cancel.race(catalog.load(name)));
    return (header) => {
      const mirror = mirrors.find((one) => one.header === header);
      const value = mirror && mirroredValue(mirror, request.params);
      const text = value && valueText(value);
      return value && (text === undefined || text.length > MAX_VALUE) ? UNKNOWN : text;
    };
  }

  /** The tools have changed. */
  invalidate(): void {
    this.catalogs.clear();
  }

  private catalog(request: Request, call: Call): ToolCatalog {
    const { principal, session, server } = call;
    const capabilities = capabilitiesOf(request);
    const { id, scopes, env } = principal;
    const key = session ?? hash('sha256', JSON.stringify([id, scopes, env, server, capabilities.bytes]));
    const known = this.catalogs.get(key);
    if (known) return known;
    const meta = session ? undefined : modernMeta(capabilities, metaOf(request.params).get(CLIENT_INFO));
    const catalog = new ToolCatalog(async (params: Json, cancel) => {
      const list = newRequest('tools/list', params.with('_meta', meta));
      const response = await this.next.request(list, { ...call, peer: NO_PEER, cancel, headers: undefined });
      if (response.result) return response;
      throw new Failure('unavailable', 'The server did not list its tools, so policy cannot check the arguments');
    });
    this.catalogs.set(key, catalog);
    return catalog;
  }
}
