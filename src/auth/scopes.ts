/** Scopes for each method and tool. They are decided on the validated body, never on the headers that mirror it. */
import type { Bytes } from '../json/bytes.js';
import { reported } from '../middleware/refusals.js';
import { claimedTarget, isDisguised, locate, nameMatcher, type Target } from '../middleware/target.js';
import { parseFromClient, toClientMessage } from '../protocol/decode.js';
import { Failure, UsageError } from '../protocol/errors.js';
import { type Exchange, type Route, routeOf } from '../protocol/exchange.js';
import type { Message, Notification, Request } from '../protocol/message.js';
import { type Middleware, type Principal, wrap } from '../protocol/service.js';
import type { ScopeRules } from './caller-options.js';
import type { Resource } from './resource.js';

const KEYS = ['required', 'methods', 'tools', 'implies'];

interface Rule {
  readonly matches: (name: string, server: string | undefined) => boolean;
  readonly scopes: readonly string[];
}

function checked(scopes: readonly string[]): readonly string[] {
  if (Array.isArray(scopes) && scopes.every((scope) => /^[!#-[\]-~]+$/.test(scope))) return scopes;
  throw new UsageError('Scopes are a list of words in ASCII, with no space, quote or backslash');
}

function rulesOf(rules: ScopeRules['tools'] = {}): Rule[] {
  return Object.entries(rules).map(([name, scopes]) => ({
    matches: nameMatcher(name, false),
    scopes: checked(scopes),
  }));
}

function holds({ scopes }: Principal, needed: readonly string[]): boolean {
  return needed.every((scope) => scopes.includes(scope));
}

type Refusal = (message: Request | Notification, principal: Principal, route: Route) => Failure | undefined;

/** On HTTP+SSE an answer goes down the stream, so a 403 can only be given before the POST is accepted. */
async function screen(exchange: Exchange, route: Route, limit: number, refusal: Refusal): Promise<boolean> {
  const body = await new Promise<Bytes | Failure>((done) => exchange.read(limit, done));
  if (body instanceof Failure) return false;
  let message: Message;
  try {
    message = toClientMessage(parseFromClient(body));
  } catch {
    // A batch meets the middleware call by call, and the binding answers what is wrong with anything else.
    return false;
  }
  const failure = message.kind === 'request' && refusal(message, exchange.principal, route);
  if (failure) throw failure;
  return false;
}

export class Scopes {
  private readonly required: readonly string[];
  private readonly methods: Rule[];
  private readonly tools: Rule[];
  private readonly implies: Map<string, readonly string[]>;

  /** Throws UsageError. */
  constructor(
    rules: ScopeRules,
    private readonly resource: Resource,
  ) {
    const unknown = Object.keys(rules).find((key) => !KEYS.includes(key));
    // A misspelt rule that was ignored would let everyone in.
    if (unknown !== undefined) throw new UsageError(`"scopes" has no "${unknown}"; it takes ${KEYS.join(', ')}`);
    this.required = checked(rules.required ?? []);
    this.methods = rulesOf(rules.methods);
    this.tools = rulesOf(rules.tools);
    this.implies = new Map(Object.entries(rules.implies ?? {}).map(([scope, more]) => [scope, checked(more)]));
  }

  readonly middleware: Middleware = (next, context) => {
    context.gates.push((exchange) => {
      exchange.principal = this.widened(exchange.principal);
      if (holds(exchange.principal, this.required)) return false;
      const target = claimedTarget(next, exchange) ?? locate(next, exchange.method, undefined, undefined);
      const failure = this.resource.insufficient(routeOf(exchange.url), this.required);
      throw reported(context, target, exchange.principal, failure);
    });
    if (this.methods.length + this.tools.length === 0) return next;
    const refusal: Refusal = ({ method, params }, principal, route) => {
      const target = locate(next, method, params.get('name')?.string, route.server);
      const needed = this.neededFor(target);
      if (holds(principal, needed)) return undefined;
      return reported(context, target, principal, this.resource.insufficient(route, [...new Set(needed)]));
    };
    context.gates.push((exchange) => {
      const route = exchange.method === 'POST' ? routeOf(exchange.url) : undefined;
      // A name that no server has must not become a metric's label.
      if (route?.endpoint !== 'messages' || (route.server !== undefined && !next.hasServer(route.server))) return false;
      return screen(exchange, route, context.maxMessage, refusal);
    });
    return wrap(next, {
      request(request, call) {
        const failure = refusal(request, call.principal, { endpoint: 'mcp', server: call.server });
        return failure ? Promise.reject(failure) : next.request(request, call);
      },
      // A lax server runs a call that has no id.
      notify(notification, call) {
        const failure = refusal(notification, call.principal, { endpoint: 'mcp', server: call.server });
        if (!failure) next.notify(notification, call);
      },
    });
  };

  private neededFor({ method, kind, name, server }: Target): string[] {
    const needed = [...this.required];
    for (const { matches, scopes } of this.methods) if (matches(method, undefined)) needed.push(...scopes);
    if (kind !== 'tool' && !isDisguised(method)) return needed;
    // A lax server might read a name out of anything, so what has none needs what any tool would.
    for (const { matches, scopes } of this.tools)
      if (name === undefined || matches(name, server)) needed.push(...scopes);
    return needed;
  }

  /** The principal with the scopes that its own imply, so that policy, metrics and the server see the same ones. */
  private widened(principal: Principal): Principal {
    if (!principal.scopes.some((scope) => this.implies.has(scope))) return principal;
    const held = new Set(principal.scopes);
    for (const scope of held) for (const narrower of this.implies.get(scope) ?? []) held.add(narrower);
    return { ...principal, scopes: [...held] };
  }
}
