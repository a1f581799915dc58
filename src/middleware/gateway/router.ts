import { LRUCache } from 'lru-cache';
import { Json } from '../../json/json.js';
import { Failure } from '../../protocol/errors.js';
import { newRequest, type Request, type Response } from '../../protocol/message.js';
import { capabilitiesOf, modernMeta } from '../../protocol/meta.js';
import { READ_ONLY } from '../../protocol/methods.js';
import { type Call, type Context, NO_PEER } from '../../protocol/service.js';
import { mirroredValue, valueText } from '../../wire/mirrored.js';
import { ToolCatalog } from '../../wire/tool-catalog.js';
import { type Mirror, PARAM_PREFIX } from '../../wire/tool-mirrors.js';
import { type Alternative, Alternatives } from './alternatives.js';
import { audienceOf } from './fan-out.js';
import { invalid } from './group.js';
import type { Member } from './member.js';

export interface RouteRule {
  /** The parameter's `x-mcp-header` name, such as `Region`. */
  readonly param: string;
  /** The argument to use for a tool that has no such annotation. */
  readonly argument?: string | undefined;
  /** The destination of a call without the parameter, and of all that is not a call. Default: the first. */
  readonly default?: string | undefined;
}

/** Sends each tool call where its parameter says. The body decides, so a header that is absent or false changes nothing. */
export class Router extends Alternatives {
  private readonly home: Member;
  private readonly header: string;
  private readonly unannotated: Mirror | undefined;
  private readonly catalogs = new LRUCache<string, { catalog: ToolCatalog; call: Call }>({ max: 1000 });

  /** Each alternative's label is the value that leads to it. */
  constructor(
    context: Context,
    alternatives: readonly Alternative[],
    private readonly rule: RouteRule,
  ) {
    super(context, alternatives);
    this.home = this.byLabel.get(rule.default ?? alternatives[0]?.label ?? '') as Member;
    this.header = PARAM_PREFIX + rule.param.toLowerCase().replace(PARAM_PREFIX, '');
    this.unannotated =
      rule.argument === undefined ? undefined : { name: rule.param, header: this.header, path: [rule.argument] };
  }

  protected hears(member: Member): boolean {
    return member === this.home;
  }

  protected send(request: Request, call: Call): Promise<Response> {
    const { method } = request;
    if (method === 'tools/call') return this.call(request, call);
    // The client may now know of annotations that we do not.
    if (method === 'tools/list') this.catalogs.delete(this.keyOf(request, call));
    return READ_ONLY.includes(method) || method === 'initialize'
      ? this.describe(request, call)
      : this.sendTo(this.home, request, call);
  }

  /** Any destination can say what the server offers, so one that is down does not hide the others. */
  private describe(request: Request, call: Call): Promise<Response> {
    const rank = (member: Member): number => (member.ready ? 0 : 2) + (member === this.home ? 0 : 1);
    const order = [...this.group.members.values()].sort((a, b) => rank(a) - rank(b));
    const down = (error: unknown): boolean => error instanceof Failure && error.kind === 'unavailable';
    return this.failOver(order, call, (member) => this.sendTo(member, request, call), down);
  }

  private async call(request: Request, call: Call): Promise<Response> {
    const name = request.params.get('name')?.string ?? '';
    const catalog = this.catalogOf(request, call);
    const routing = (mirrors: readonly Mirror[] | undefined): Mirror | undefined =>
      mirrors?.find(({ header }) => header === this.header);
    const known = catalog.peek(name);
    const stale = !known || (!routing(known) && call.headers?.[this.header] !== undefined);
    const mirror = routing(stale ? await call.cancel.race(catalog.load(name)) : known) ?? this.unannotated;
    const value = mirror && mirroredValue(mirror, request.params);
    if (!value) return this.sendTo(this.home, request, call);
    const text = valueText(value);
    const member = text === undefined ? undefined : this.byLabel.get(text);
    // To fall back on the default would act on another region's data.
    return member
      ? this.sendTo(member, request, call)
      : invalid(`${this.rule.param} must be one of ${[...this.byLabel.keys()].join(', ')}`);
  }

  private keyOf(request: Request, call: Call): string {
    return audienceOf(call) + capabilitiesOf(request).bytes;
  }

  private catalogOf(request: Request, call: Call): ToolCatalog {
    const key = this.keyOf(request, call);
    const known = this.catalogs.get(key);
    if (known) {
      // The latest caller's token is the one that is still good.
      known.call = call;
      return known.catalog;
    }
    const meta = call.session ? undefined : modernMeta(Json.of(capabilitiesOf(request).value));
    const entry = {
      call,
      catalog: new ToolCatalog(
        (params, cancel): Promise<Response> =>
          this.describe(newRequest('tools/list', params.with('_meta', meta)), { ...entry.call, cancel, peer: NO_PEER }),
      ),
    };
    this.catalogs.set(key, entry);
    return entry.catalog;
  }
}
