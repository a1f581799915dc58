/** Scopes for each method and tool. They are decided on the validated body, never on the headers that mirror it. */
import type { Bytes } from '../json/bytes.js';
import { locate, nameMatcher } from '../middleware/target.js';
import { parseFromClient, toClientMessage } from '../protocol/decode.js';
import { Failure, UsageError } from '../protocol/errors.js';
import { type Exchange, type Route, routeOf } from '../protocol/exchange.js';
import type { Message, Notification, Request } from '../protocol/message.js';
import { type Call, type Middleware, type Principal, type Service, wrap } from '../protocol/service.js';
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
    context.gates.push((exchange) => {
      const route = routeOf(exchange.url);
      return (
        route?.endpoint === 'messages' &&
        exchange.method === 'POST' &&
        this.screen(next, exchange, route, context.maxMessage)
      );
    });
    const refusal = (message: Request | Notification, { principal, server }: Call): Failure | undefined =>
      this.refusal(next, message, principal, { endpoint: 'mcp', server });
    return wrap(next, {
      request(request, call) {
        const failure = refusal(request, call);
        return failure ? Promise.reject(failure) : next.request(request, call);
      },
      // A lax server runs a call that has no id.
      notify(notification, call) {
        if (!refusal(notification, call)) next.notify(notification, call);
      },
    });
  };

  /** On HTTP+SSE an answer goes down the stream, so a 403 can only be given before the POST is accepted. */
  private async screen(next: Service, exchange: Exchange, route: Route, limit: number): Promise<boolean> {
    const body = await new Promise<Bytes | Failure>((done) => exchange.read(limit, done));
    let message: Message;
    try {
      if (body instanceof Failure) return false;
      message = toClientMessage(parseFromClient(body));
    } catch {
      // A batch meets the middleware call by call, and the binding answers what is wrong with anything else.
      return false;
    }
    const failure = message.kind === 'request' && this.refusal(next, message, exchange.principal, route);
    if (failure) throw failure;
    return false;
  }

  private refusal(
    next: Service,
    { method, params }: Request | Notification,
    principal: Principal,
    route: Route,
  ): Failure | undefined {
    const needed = [...this.required];
    for (const { matches, scopes } of this.methods) if (matches(method, undefined)) needed.push(...scopes);
    if (method === 'tools/call' && this.tools.length > 0) {
      const { name, server } = locate(next, method, params.get('name')?.string, route.server);
      // A lax server might read a name out of anything, so what has none needs what any tool would.
      for (const { matches, scopes } of this.tools)
        if (name === undefined || matches(name, server)) needed.push(...scopes);
    }
    return this.holds(principal, needed) ? undefined : this.resource.insufficient(route, [...new Set(needed)]);
  }

  private holds({ scopes }: Principal, needed: readonly string[]): boolean {
    if (needed.every((scope) => scopes.includes(scope))) return true;
    const held = new Set(scopes);
    for (const scope of held) for (const narrower of this.implies.get(scope) ?? []) held.add(narrower);
    return needed.every((scope) => held.has(scope));
  }
}
