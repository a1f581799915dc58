/** Scopes for each method and tool. They are decided on the validated body, never on the headers that mirror it. */
import type { Bytes } from '../json/bytes.js';
import { reported } from '../middleware/refusals.js';
import { locate, nameMatcher, type Target } from '../middleware/target.js';
import { parseFromClient, toClientMessage } from '../protocol/decode.js';
import { Failure, UsageError } from '../protocol/errors.js';
import { type Exchange, type Route, routeOf } from '../protocol/exchange.js';
import type { Message, Notification, Request } from '../protocol/message.js';
import { type Middleware, type Principal, wrap } from '../protocol/service.js';
import type { ScopeRules } from './caller-options.js';
import type { Resource } from './resource.js';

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
    this.required = checked(rules.required ?? []);
    this.methods = rulesOf(rules.methods);
    this.tools = rulesOf(rules.tools);
    this.implies = new Map(Object.entries(rules.implies ?? {}).map(([scope, more]) => [scope, checked(more)]));
  }

  /** Throws a Failure unless the caller has what every request needs. */
  admit({ principal, url }: Exchange): void {
    if (!this.holds(principal, this.required)) throw this.resource.insufficient(routeOf(url), this.required);
  }

  readonly middleware: Middleware = (next, context) => {
    if (this.methods.length + this.tools.length === 0) return next;
    const refusal: Refusal = ({ method, params }, principal, route) => {
      const target = locate(next, method, params.get('name')?.string, route.server);
      const needed = this.neededFor(target);
      if (this.holds(principal, needed)) return undefined;
      return reported(context, target, principal, this.resource.insufficient(route, [...new Set(needed)]));
    };
    context.gates.push((exchange) => {
      const route = exchange.method === 'POST' ? routeOf(exchange.url) : undefined;
      return route?.endpoint === 'messages' && screen(exchange, route, context.maxMessage, refusal);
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
    if (kind !== 'tool') return needed;
    // A lax server might read a name out of anything, so what has none needs what any tool would.
    for (const { matches, scopes } of this.tools)
      if (name === undefined || matches(name, server)) needed.push(...scopes);
    return needed;
  }

  private holds({ scopes }: Principal, needed: readonly string[]): boolean {
    if (needed.every((scope) => scopes.includes(scope))) return true;
    const held = new Set(scopes);
    for (const scope of held) for (const narrower of this.implies.get(scope) ?? []) held.add(narrower);
    return needed.every((scope) => held.has(scope));
  }
}
