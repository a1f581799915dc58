import { Json, quote } from '../../json/json.js';
import { Code, Failure } from '../../protocol/errors.js';
import {
  errorCode,
  errorResponse,
  type Request,
  type Response,
  resultResponse,
  withParams,
} from '../../protocol/message.js';
import { LOG_LEVELS } from '../../protocol/meta.js';
import { LISTEN } from '../../protocol/methods.js';
import { mergedName, splitName } from '../../protocol/server-names.js';
import type { Call, Session } from '../../protocol/service.js';
import { flawOf, withoutNulls } from '../../wire/list-items.js';
import { type Ask, audienceOf, FanOut } from './fan-out.js';
import { mergedGreeting } from './greeting.js';
import { type Group, invalid } from './group.js';
import type { Legs } from './legs.js';
import type { ListenPlan, Share } from './listens.js';
import { mergedPage } from './lists.js';
import type { Member } from './member.js';
import { Previews } from './previews.js';
import { Resources, Spellings } from './resources.js';
import { taggedNotification, taggedTask, taggingPeer, tasksOf } from './task-ids.js';

/** Each list's method, and the member of its result that holds the items. */
const KEYS = new Map([
  ['tools/list', 'tools'],
  ['prompts/list', 'prompts'],
  ['resources/list', 'resources'],
  ['resources/templates/list', 'resourceTemplates'],
  ['tasks/list', 'tasks'],
]);
const DONE = resultResponse(Json.EMPTY);
const MAX_URIS = 10_000;

/** All the servers of a group as one, with tools and prompts named `NAME__tool`. */
export class Merged {
  private readonly fanOut: FanOut;
  private readonly previews: Previews;
  private readonly resources: Resources;
  /** The servers whose faulty lists have been logged. */
  private readonly warned = new WeakSet<Member>();
  private readonly plan: ListenPlan = {
    merged: true,
    split: (filter, request, call) => this.split(filter, request, call),
  };

  /** `onLate` is given a call whose answer lacked a part that has now come. */
  constructor(
    private readonly group: Group,
    onLate: (call: Call) => void,
  ) {
    this.fanOut = new FanOut(group, onLate);
    this.previews = new Previews(group);
    this.resources = new Resources(group, (request, call, answered) => this.list(request, call, answered));
  }

  request(request: Request, call: Call): Promise<Response> {
    const { method } = request;
    if (method === 'tools/call' || method === 'prompts/get') return this.call(request, call);
    if (KEYS.has(method)) return this.list(request, call);
    if (method === 'resources/read') return this.resources.read(request, call);
    if (method === 'completion/complete') return this.complete(request, call);
    if (method.startsWith('tasks/')) return this.group.sendToTask(request, call);
    const { session } = call;
    if (!session) {
      if (method === LISTEN) return this.group.listens.listen(request, call, this.plan, this.group.patience);
      return method === 'server/discover' ? this.greet(request, call, this.ask) : this.other(request, call);
    }
    if (method === 'initialize') return this.initialize(request, call, session);
    if (method === 'ping') return Promise.resolve(DONE);
    const legs = this.group.legsOf(call) as Legs;
    if (method === 'resources/subscribe' || method === 'resources/unsubscribe')
      return this.resources.subscribe(request, call, legs);
    if (method !== 'logging/setLevel') return this.other(request, call);
    if (LOG_LEVELS.includes(request.params.get('level')?.string ?? ''))
      return this.group.setLevel(legs, request, call).then(() => DONE);
    return invalid(`"level" must be one of ${LOG_LEVELS.join(', ')}`);
  }

  /** The servers, or what callers may see of them, have changed. */
  forget(): void {
    this.fanOut.forget();
    this.resources.forget();
  }

  close(): void {
    this.previews.close();
  }

  /** Sends what changes nothing, and so needs no instance of the session's own. */
  private readonly ask: Ask = async (member, request, call) => {
    const legs = this.group.legsOf(call);
    if (!legs) return this.group.send(member, request, call);
    return (legs.has(member) ? legs : this.previews.for(legs)).request(member, request, call);
  };

  private initialize(request: Request, call: Call, session: Session): Promise<Response> {
    const legs: Legs = this.group.open(session, request, (server) => {
      const peer = taggingPeer(session.peer, server);
      const spellings = this.resources.spellingsOf(legs, server);
      return { ...peer, notify: (notification) => peer.notify(spellings.outward(notification, server)) };
    });
    return this.greet(request, call, (member) => this.previews.for(legs).greet(member, call.principal, call.headers));
  }

  private async greet(request: Request, call: Call, ask: Ask): Promise<Response> {
    const parts = [...this.group.members.values()].map(async (member) => {
      const result = (await this.fanOut.part(member, request, call, ask))?.result;
      return result ? [[member.name, result] as const] : [];
    });
    return mergedGreeting(request, (await Promise.all(parts)).flat());
  }

  private list(request: Request, call: Call, answered?: (server: string) => void): Promise<Response> {
    const key = KEYS.get(request.method) as string;
    const audience = audienceOf(call);
    const legs = this.group.legsOf(call);
    if (key === 'tasks' && !legs) return this.other(request, call);
    const show = (given: Json, member: Member): Json | undefined => {
      if (key === 'tasks') return taggedTask(given, member.name);
      const item = flawOf(key, given) ? this.mended(key, given, member) : given;
      const shown = item && this.resources.show(key, item, member.name, audience);
      if (key !== 'tools' && key !== 'prompts') return shown;
      return shown?.with('name', mergedName(member.name, shown.get('name')?.string as string));
    };
    const ask = async (member: Member, own: Request): Promise<Response | undefined> => {
      const response = await this.fanOut.part(member, own, call, this.ask);
      if (response?.result) answered?.(member.name);
      else if (response && errorCode(response) !== Code.methodNotFound)
        this.warnOnce(
          member,
          `It answered ${own.method} with error ${errorCode(response)}, so its ${key} are left out`,
        );
      return response;
    };
    const members = [...this.group.members.values()].filter((member) => key !== 'tasks' || legs?.has(member));
    return mergedPage(request, { key, members, modern: !call.session, ask, show });
  }

  /** One server's malformed item must not cost a client the lists of all the others. */
  private mended(key: string, given: Json, member: Member): Json | undefined {
    const item = withoutNulls(given);
    const flaw = flawOf(key, item);
    if (!flaw) return item;
    const name = item.get('name')?.string?.slice(0, 128);
    this.warnOnce(member, `One of its ${key} is left out of the merged list: ${flaw}`, name);
    return undefined;
  }

  private warnOnce(member: Member, message: string, name?: string): void {
    if (!this.warned.has(member)) this.group.context.log.warn(message, { server: member.name, name });
    this.warned.add(member);
  }

  /** The server that a merged name stands for, and `holder` with that server's own name. */
  private named(holder: Json): { member: Member; params: Json } | undefined {
    const owned = splitName(holder.get('name')?.string ?? '');
    const member = owned && this.group.members.get(owned.server);
    return member && { member, params: holder.with('name', Json.raw(quote(owned.name))) };
  }

  private unknown(what: string, holder: Json): Promise<Response> {
    return invalid(`Unknown ${what}: ${holder.get('name')?.string?.slice(0, 200)}. Names here are SERVER__${what}`);
  }

  private call(request: Request, call: Call): Promise<Response> {
    const { member, params } = this.named(request.params) ?? {};
    if (!member || !params) return this.unknown(request.method === 'tools/call' ? 'tool' : 'prompt', request.params);
    return this.group.sendTagging(member, withParams(request, params), call, (response) =>
      this.resources.withLinks(response, member.name, call),
    );
  }

  private async complete(request: Request, call: Call): Promise<Response> {
    const ref = request.params.get('ref') ?? Json.EMPTY;
    const send = (member: Member, own: Json): Promise<Response> =>
      this.group.send(member, withParams(request, request.params.with('ref', own)), call);
    if (ref.get('type')?.string !== 'ref/resource') {
      const found = this.named(ref);
      return found ? send(found.member, found.params) : this.unknown('prompt', ref);
    }
    const [owner, other] = await this.resources.candidates(ref.get('uri')?.string ?? '', request, call);
    const member = owner && !other ? this.group.members.get(owner.server) : undefined;
    return member ? send(member, ref.with('uri', owner?.name)) : invalid('Unknown resource template');
  }

  /** A method that we do not know goes to the server that it names, or to the only one. */
  private other(request: Request, call: Call): Promise<Response> {
    const { members } = this.group;
    const [only] = members.size === 1 ? members.values() : [];
    const { member = only, params = request.params } = this.named(request.params) ?? {};
    if (member) return this.group.sendTagging(member, withParams(request, params), call);
    return Promise.resolve(
      errorResponse(Code.methodNotFound, 'Method not found here; send it to one server, at /NAME/mcp'),
    );
  }

  private async split(filter: Json, request: Request, call: Call): Promise<Map<Member, Share>> {
    const wanted = new Map<string, Spellings>();
    const uris = filter.get('resourceSubscriptions')?.items ?? [];
    if (uris.length > MAX_URIS) throw new Failure('invalid', `A subscription can name at most ${MAX_URIS} resources`);
    for (const { string: uri } of uris) {
      for (const { server, name } of uri === undefined ? [] : await this.resources.candidates(uri, request, call)) {
        const spellings = wanted.get(server) ?? new Spellings();
        spellings.add(name, uri as string);
        wanted.set(server, spellings);
      }
    }
    const shares = new Map<Member, Share>();
    for (const [server, member] of this.group.members) {
      const spellings = wanted.get(server);
      const own = tasksOf(filter, server).with('resourceSubscriptions', spellings && [...spellings.keys()]);
      if (own.members.every(({ value }) => value.value === false)) continue;
      shares.set(member, {
        filter: own,
        outward: (notification) => taggedNotification(spellings?.outward(notification, server) ?? notification, server),
      });
    }
    return shares;
  }
}
