import { Json } from '../json/json.js';
import { settles } from '../protocol/cancel.js';
import { Code } from '../protocol/errors.js';
import type { Link } from '../protocol/link.js';
import type { Log } from '../protocol/log.js';
import { errorCode, errorResponse, type Request, type Response, withResult } from '../protocol/message.js';
import type { Call } from '../protocol/service.js';
import { paramHeaders, paramMismatch } from '../wire/mirrored.js';
import { mirrorsOf, type ToolCatalog } from '../wire/tool-catalog.js';
import { type Mirror, PARAM_PREFIX } from '../wire/tool-mirrors.js';

/** How long calls wait for a legacy server's first list of tools. Some have none, and ignore the request. */
const FIRST_LIST_TIME = 10_000;

/** The `Mcp-Param-*` headers of one server's tools: checked for callers on HTTP, and built for a server on HTTP. */
export class MirrorGuard {
  private readonly reported = new Set<string>();
  private lists: 'unknown' | 'yes' | 'no' = 'unknown';

  constructor(
    private readonly catalog: ToolCatalog,
    private readonly log: Log,
    private readonly isLegacy: () => boolean,
  ) {}

  /** Sends a `tools/call`. */
  call(link: Link, request: Request, call: Call): Promise<Response> {
    const builds = link.mirrorsHeaders;
    if (!builds && !call.headers) return link.request(request, call);
    const name = request.params.get('name')?.string ?? '';
    const mirrors = this.catalog.peek(name);
    const plain = mirrors && !builds && !this.mismatch(mirrors, request, call);
    return plain ? link.request(request, call) : this.checked(link, name, mirrors, request, call);
  }

  /** A client on HTTP must not be offered a tool whose annotations break the rules. */
  withoutInvalidTools(response: Response): Response {
    const tools = response.result?.get('tools')?.items ?? [];
    const valid = tools.filter((tool) => {
      const { problem } = mirrorsOf(tool);
      const message = problem && `The tool ${JSON.stringify(tool.get('name')?.value)} is left out: its ${problem}`;
      if (message && this.reported.size < 1000 && !this.reported.has(message)) {
        this.reported.add(message);
        this.log.warn(message);
      }
      return !problem;
    });
    if (!response.result || valid.length === tools.length) return response;
    return withResult(response, response.result.with('tools', Json.array(valid)));
  }

  private mismatch(mirrors: readonly Mirror[], request: Request, call: Call): string | undefined {
    return call.headers && paramMismatch(mirrors, request.params, call.headers);
  }

  /** A server that has never listed its tools has shown no client a header to send. One that is sent is still checked. */
  private async load(name: string, { headers = {} }: Call): Promise<readonly Mirror[]> {
    const loading = this.catalog.load(name).then((mirrors) => {
      this.lists = 'yes';
      return mirrors;
    });
    const strict = !this.isLegacy() || Object.keys(headers).some((header) => header.startsWith(PARAM_PREFIX));
    if (strict || this.lists === 'yes') return loading;
    if (await settles(loading, this.lists === 'no' ? 0 : FIRST_LIST_TIME)) return loading;
    if (this.lists === 'unknown') this.log.warn('The server does not answer tools/list, so calls go ahead without it');
    this.lists = 'no';
    return [];
  }

  private async checked(
    link: Link,
    name: string,
    known: readonly Mirror[] | undefined,
    request: Request,
    call: Call,
  ): Promise<Response> {
    // The client may know a newer schema than we do.
    let mirrors = known && !this.mismatch(known, request, call) ? known : await call.cancel.race(this.load(name, call));
    for (let first = true; ; first = false) {
      const problem = this.mismatch(mirrors, request, call);
      if (problem) return errorResponse(Code.headerMismatch, `Header mismatch: ${problem}`);
      if (!link.mirrorsHeaders) return link.request(request, call);
      const response = await link.request(request, {
        ...call,
        headers: paramHeaders(mirrors, request.params, call.headers),
      });
      if (!first || errorCode(response) !== Code.headerMismatch) return response;
      this.catalog.invalidate();
      mirrors = await call.cancel.race(this.catalog.load(name));
    }
  }
}
