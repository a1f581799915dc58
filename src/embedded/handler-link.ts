import type { LegacyListens } from '../eras/legacy-listens.js';
import type { Json } from '../json/json.js';
import { Cancel } from '../protocol/cancel.js';
import { Code, Failure } from '../protocol/errors.js';
import type { Link } from '../protocol/link.js';
import { errorResponse, type Request, type Response, resultResponse } from '../protocol/message.js';
import { capabilitiesOf, SERVER_INFO } from '../protocol/meta.js';
import { ASKS, CACHEABLE, LISTEN, nameKey } from '../protocol/methods.js';
import { type Call, NO_PEER, type Peer } from '../protocol/service.js';
import { MODERN } from '../protocol/versions.js';
import type { Changes } from './changes.js';
import { type Handler, type HandlerResult, RpcError } from './handler.js';
import { HandlerCall } from './handler-call.js';
import { ownListens } from './listens.js';
import { copyIn, copyOut } from './values.js';

/** A handler, and what `server/discover` says of it. */
export interface HandlerServer {
  readonly handler: Handler<string>;
  readonly info: { name: string; version: string };
  readonly capabilities: object;
  readonly instructions: string | undefined;
  readonly changes: Changes;
}

/** What is wrong with the params that `HandlerRequest` promises, if anything. */
function invalidParams({ method, params }: Request): string | undefined {
  const key = nameKey(method);
  if (key && params.get(key)?.type !== 'string') return `"${key}" must be a string`;
  const mistyped = (name: string, type: Json['type']): boolean => (params.get(name)?.type ?? type) !== type;
  if (!key) {
    if (method.endsWith('/list') && mistyped('cursor', 'string')) return '"cursor" must be a string';
    if (method !== 'completion/complete') return undefined;
    const [ref, argument] = [params.get('ref'), params.get('argument')];
    const texts = [ref?.get('name') ?? ref?.get('uri'), argument?.get('name'), argument?.get('value')];
    return texts.every((text) => text?.type === 'string') ? undefined : '"ref" and "argument" are required';
  }
  if (mistyped('arguments', 'object')) return '"arguments" must be an object';
  if (mistyped('requestState', 'string')) return '"requestState" must be a string';
  return mistyped('inputResponses', 'object') ? '"inputResponses" must be an object' : undefined;
}

/** A server must not ask a client for what it has not declared. */
function refuseAsks(request: Request, asks: NonNullable<HandlerResult['inputRequests']>): Response | undefined {
  const declared = capabilitiesOf(request);
  const missing = Object.values(asks)
    .flatMap(({ method }) => ASKS.get(method) ?? [])
    .filter((name) => !declared.get(name));
  if (missing.length === 0) return undefined;
  const requiredCapabilities = Object.fromEntries(missing.map((name) => [name, {}]));
  return errorResponse(Code.missingCapability, `The client does not declare ${missing[0]}`, { requiredCapabilities });
}

/** A plain function as a modern server. */
export class HandlerLink implements Link {
  peer: Peer = NO_PEER;
  readonly closed = new Cancel();
  private readonly listens: LegacyListens;
  private readonly meta: Record<string, unknown>;

  constructor(
    private readonly server: HandlerServer,
    private readonly limit: number,
  ) {
    this.meta = { [SERVER_INFO]: server.info };
    this.listens = ownListens(server.capabilities, this.closed);
    server.changes.follow((change) => this.listens.deliver(change), this.closed);
  }

  request(request: Request, call: Call): Promise<Response> {
    const { method } = request;
    if (call.cancel.reason) return Promise.reject(call.cancel.reason);
    if (method === LISTEN) return this.listens.listen(request, call);
    if (method === 'server/discover') {
      const { capabilities, instructions } = this.server;
      return Promise.resolve(this.respond(request, { supportedVersions: [MODERN], capabilities, instructions }));
    }
    const problem = invalidParams(request);
    return problem ? Promise.resolve(errorResponse(Code.invalidParams, problem)) : this.run(request, call);
  }

  notify(): void {}

  async close(): Promise<void> {
    this.closed.fire(new Failure('unavailable', 'The server was stopped', { mayHaveRun: true }));
  }

  private async run(request: Request, call: Call): Promise<Response> {
    const { method } = request;
    const context = new HandlerCall(request, call, this.limit);
    try {
      const params = copyOut<{ _meta: Record<string, unknown>; arguments?: object }>(request.params.bytes);
      if (method === 'tools/call' || method === 'prompts/get') params.arguments ??= {};
      const result = this.server.handler({ method, params }, context);
      const pending = typeof result?.then === 'function';
      return this.respond(
        request,
        pending ? await call.cancel.race(Promise.resolve(result)) : (result as HandlerResult),
      );
    } catch (error) {
      if (error instanceof RpcError) {
        const { code, message, data } = error;
        return errorResponse(code, message, copyIn({ data }, this.limit).get('data'));
      }
      // An undelivered request would be sent again, and this one has run.
      const retried = error instanceof Failure && error.kind === 'unavailable' && !error.mayHaveRun;
      throw retried ? new Failure('unavailable', error.message, { mayHaveRun: true, cause: error.cause }) : error;
    } finally {
      context.answered = true;
    }
  }

  private respond(request: Request, result: HandlerResult | undefined): Response {
    const { method } = request;
    if (result === undefined) return errorResponse(Code.methodNotFound, 'Method not found');
    if (typeof result !== 'object' || result === null || Array.isArray(result)) {
      throw new TypeError('A handler must return an object, or undefined for an unknown method');
    }
    const { inputRequests, requestState } = result;
    const refusal = inputRequests && refuseAsks(request, inputRequests);
    if (refusal) return refusal;
    const whole: HandlerResult = Object.assign({}, result);
    whole.resultType ??= inputRequests || requestState !== undefined ? 'input_required' : 'complete';
    whole._meta = result._meta ? { ...this.meta, ...result._meta } : this.meta;
    if (whole.resultType === 'complete' && CACHEABLE.includes(method)) {
      whole.ttlMs ??= 0;
      whole.cacheScope ??= 'private';
    }
    return resultResponse(copyIn(whole, this.limit));
  }
}
