/** Results and error codes, from one era's form to the other's. */
import { Json, type Member } from '../json/json.js';
import { Code } from '../protocol/errors.js';
import {
  errorCode,
  errorMessage,
  errorResponse,
  type Request,
  type Response,
  resultResponse,
  withResult,
} from '../protocol/message.js';
import { capabilitiesOf, SERVER_INFO, withMeta, withoutMeta } from '../protocol/meta.js';
import { CACHEABLE, MAY_ASK } from '../protocol/methods.js';
import { olderResult } from './revisions.js';

const [COMPLETE] = Json.parse(Json.of({ resultType: 'complete' }).bytes).members as [Member];
/** A legacy server promises nothing about caching. */
const UNCACHED = Json.of({ ttlMs: 0, cacheScope: 'private' }).members;
const MODERN_FIELDS = ['resultType', 'ttlMs', 'cacheScope'];

/** The keys under which URL elicitations that came as an error are put to a modern client. */
export const URL_KEY = 'url-';

function withCode(response: Response, code: number): Response {
  return { ...response, error: response.error?.with('code', code) };
}

/** A legacy server's error code, if it is another in the modern era. */
function modernCode(response: Response): number | undefined {
  const code = errorCode(response);
  const lacks = response.error?.get('data')?.get('requiredCapabilities') !== undefined;
  if (lacks && (code === Code.methodNotFound || code === Code.missingCapability)) return Code.missingCapability;
  if (code === Code.resourceNotFound) return Code.invalidParams;
  // These were a server's own to use. Now they have meanings, and a client may send a call again on one.
  const taken = code === Code.headerMismatch || code === Code.missingCapability || code === Code.unsupportedVersion;
  return taken ? Code.internal : undefined;
}

function urlElicitations(request: Request, response: Response): Response {
  if (!capabilitiesOf(request).get('elicitation')?.get('url') || !MAY_ASK.includes(request.method)) {
    return errorResponse(Code.missingCapability, errorMessage(response), {
      requiredCapabilities: { elicitation: { url: {} } },
    });
  }
  const asks = (response.error?.get('data')?.get('elicitations')?.items ?? []).map((params, index) => [
    `${URL_KEY}${index}`,
    Json.object({ method: 'elicitation/create', params: params.without(['elicitationId']) }),
  ]);
  if (asks.length === 0) return withCode(response, Code.internal);
  return resultResponse(
    Json.object({ resultType: 'input_required', inputRequests: Json.object(Object.fromEntries(asks)) }),
  );
}

/** Gives the function that makes one legacy server's answers modern. */
export function modernizer(serverInfo: Json | undefined): (request: Request, response: Response) => Response {
  const identity = Json.parse(Json.object({ _meta: Json.object({ [SERVER_INFO]: serverInfo }) }).bytes).members;
  const added = [COMPLETE, ...(serverInfo ? identity : [])];
  return (request, response) => {
    const { result } = response;
    if (!result) {
      if (errorCode(response) === Code.urlElicitationRequired) return urlElicitations(request, response);
      const code = modernCode(response);
      return code === undefined ? response : withCode(response, code);
    }
    const members = [...result.members];
    for (const member of CACHEABLE.includes(request.method) ? [...added, ...UNCACHED] : added) {
      if (!result.get(member.name)) members.push(member);
    }
    const modern = Json.fromMembers(members);
    return withResult(response, serverInfo && result.get('_meta') ? withMeta(modern, SERVER_INFO, serverInfo) : modern);
  };
}

/** Legacy revisions allow only an object as structured output. Any other value goes under `result`. */
function wrapsOutput(schema: Json | undefined): schema is Json {
  return schema !== undefined && schema.get('type')?.string !== 'object';
}

function wrapOutput(tool: Json): Json {
  const schema = tool.get('outputSchema');
  if (!wrapsOutput(schema)) return tool;
  // References are from the root, which is now two levels up.
  const moved = JSON.parse(JSON.stringify(schema.value), (key, value) =>
    key === '$ref' && typeof value === 'string' && /^#(?:\/|$)/.test(value)
      ? `#/properties/result${value.slice(1)}`
      : value,
  );
  return tool.with('outputSchema', {
    type: 'object',
    properties: { result: schema.get('$id') ? schema : moved },
    required: ['result'],
  });
}

/** Legacy revisions want each property's schema to be an object, where JSON Schema also allows true and false. */
function withObjectProperties(tool: Json, key: string): Json {
  const schema = tool.get(key);
  const members = schema?.get('properties')?.members;
  if (!schema || !members?.some(({ value }) => value.type === 'boolean')) return tool;
  const objects = members.map((member) =>
    member.value.type === 'boolean' ? { ...member, value: Json.of(member.value.value ? {} : { not: {} }) } : member,
  );
  return tool.with(key, schema.with('properties', Json.fromMembers(objects)));
}

/** Makes one session's modern answers legacy. */
export class LegacyResults {
  /** The tools that were listed with a wrapped output schema. */
  private readonly wrapped = new Set<string | undefined>();

  translate({ method, params }: Request, response: Response, version: string): Response {
    if (!response.result) {
      const missing =
        response.error?.get('data')?.get('uri') !== undefined || /not found/i.test(errorMessage(response));
      const notFound = method === 'resources/read' && errorCode(response) === Code.invalidParams && missing;
      return notFound ? withCode(response, Code.resourceNotFound) : response;
    }
    let result = olderResult(method, withoutMeta(response.result.without(MODERN_FIELDS), [SERVER_INFO]), version);
    const structured = method === 'tools/call' ? result.get('structuredContent') : undefined;
    if (structured && (structured.type !== 'object' || this.wrapped.has(params.get('name')?.string))) {
      result = result.with('structuredContent', Json.object({ result: structured }));
    }
    const tools = method === 'tools/list' ? result.get('tools') : undefined;
    if (tools) result = result.with('tools', Json.array(tools.items.map((tool) => this.listed(tool))));
    return withResult(response, result);
  }

  private listed(tool: Json): Json {
    const name = structuredClone(tool.get('name')?.string);
    if (wrapsOutput(tool.get('outputSchema'))) this.wrapped.add(name);
    else this.wrapped.delete(name);
    return ['inputSchema', 'outputSchema'].reduce(withObjectProperties, wrapOutput(tool));
  }
}
