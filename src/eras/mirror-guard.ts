import { Json } from '../json/json.js';
import { Code } from '../protocol/errors.js';
import type { Link } from '../protocol/link.js';
import type { Log } from '../protocol/log.js';
import { errorCode, errorResponse, type Request, type Response, withResult } from '../protocol/message.js';
import type { Call } from '../protocol/service.js';
import { paramHeaders, paramMismatch } from '../wire/mirrored.js';
import { mirrorsOf, type ToolCatalog } from '../wire/tool-catalog.js';
import type { Mirror } from '../wire/tool-mirrors.js';

/** The `Mcp-Param-*` headers of one server's tools: checked for callers on HTTP, and built for a server on HTTP. */
export class MirrorGuard {
  private readonly reported = new Set<string>();

  constructor(
    private readonly catalog: ToolCatalog,
    private readonly log: Log,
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

  private async checked(
    link: Link,
    name: string,
    known: readonly Mirror[] | undefined,
    request: Request,
    call: Call,
  ): Promise<Response> {
    // The client may know a newer schema than we do.
    let mirrors =
      known && !this.mismatch(known, request, call) ? known : await call.cancel.race(this.catalog.load(name));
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
