import { setTimeout as sleep } from 'node:timers/promises';
import { Json } from '../json/json.js';
import { Cancel, settles } from '../protocol/cancel.js';
import { Code } from '../protocol/errors.js';
import type { Link } from '../protocol/link.js';
import {
  errorResponse,
  type Notification,
  newRequest,
  type Request,
  type Response,
  resultResponse,
  withParams,
} from '../protocol/message.js';
import { LOG_LEVEL, LOG_LEVELS, MODERN_KEYS, metaOf, withoutMeta } from '../protocol/meta.js';
import { ASKS, LISTEN, MAY_ASK } from '../protocol/methods.js';
import { type Call, NO_PEER, ownCall, type Peer, type Principal } from '../protocol/service.js';
import { LATEST_LEGACY, MODERN } from '../protocol/versions.js';
import { concernsSession } from '../wire/topics.js';
import { Attribution } from './attribution.js';
import { undeclared } from './capabilities.js';
import { Flight, type FlightOwner } from './flight.js';
import { LegacyListens } from './legacy-listens.js';
import { Parking } from './parking.js';
import { modernizer, URL_KEY } from './results.js';
import { olderAnswer } from './revisions.js';

/** How long a call waits for a request that we make on its behalf, and that it can do without. */
const SIDE_REQUEST_TIME = { level: 5000, ping: 1000 };
/** How long an ask waits for others that were made with it, where no ping shows that they have come. */
const GATHER = 10;

/** What a legacy server was told, and what it answered. */
export interface Handshake {
  readonly principal: Principal;
  /** The client capabilities that were declared. */
  readonly declared: Json;
  readonly result: Json;
}

/** Makes an initialized legacy link look like a modern one, for the clients of one principal. */
export class ModernOverLegacy implements Link, FlightOwner {
  peer: Peer = NO_PEER;
  readonly closed: Cancel;
  readonly unattributed: Peer;
  readonly translate: FlightOwner['translate'];
  private readonly capabilities: Json;
  private readonly listens: LegacyListens;
  private readonly parking: Parking;
  /** Absent when no kind of ask was declared: calls then need no watching. */
  private readonly attribution: Attribution | undefined;
  /** The least severe level that any call has wanted. Each call is sent only what it asked for. */
  private level = LOG_LEVELS.length;
  private settingLevel: Promise<unknown> | undefined = undefined;
  /** True while a ping is overdue. Some servers answer none, and no ask should wait for that again. */
  private deaf = false;
  /** The latest caller's, so that our own requests carry a token that is still good. */
  private principal: Principal;

  constructor(
    private readonly link: Link,
    private readonly handshake: Handshake,
    instance: string,
  ) {
    const { result, declared } = handshake;
    this.closed = link.closed;
    this.principal = handshake.principal;
    this.capabilities = result.get('capabilities') ?? Json.EMPTY;
    this.translate = modernizer(result.get('serverInfo'));
    this.listens = new LegacyListens(this.capabilities, (request) => this.own(request), link.closed);
    this.parking = new Parking(instance);
    this.attribution = [...ASKS.values()].some((name) => declared.get(name)) ? new Attribution() : undefined;
    const peer = (others: () => Peer): Peer => ({
      notify: (notification) =>
        concernsSession(notification.method) ? this.listens.deliver(notification) : others().notify(notification),
      request: async (ask, cancel) => this.refuseAsk(ask) ?? (this.attribution as Attribution).attribute(ask, cancel),
    });
    this.unattributed = {
      ...peer(() => this.peer.unattributed ?? this.peer),
      request: async (ask) => this.refuseAsk(ask) ?? errorResponse(Code.internal, 'The call that asked has ended'),
    };
    link.peer = { ...peer(() => this.peer), unattributed: this.unattributed };
    link.closed.on(() => this.parking.clear());
  }

  get holding(): boolean {
    return this.parking.size > 0;
  }

  request(request: Request, call: Call): Promise<Response> {
    const { method, params } = request;
    this.principal = call.principal;
    if (method === 'server/discover') return Promise.resolve(this.translate(request, this.discovered()));
    if (method === LISTEN) return this.listens.listen(request, call);
    if (params.get('requestState')) return this.resume(request, call);
    const declined = params
      .get('inputResponses')
      ?.members.some(({ name, value }) => name.startsWith(URL_KEY) && value.get('action')?.string !== 'accept');
    if (declined)
      return Promise.resolve(errorResponse(Code.invalidRequest, 'The server needs a step that the user declined'));
    const waiting = this.wantLogs(request);
    return waiting ? call.cancel.race(waiting).then(() => this.begin(request, call)) : this.begin(request, call);
  }

  notify(notification: Notification): void {
    this.link.notify(withParams(notification, withoutMeta(notification.params, MODERN_KEYS)));
  }

  close(): Promise<void> {
    return this.link.close();
  }

  refuseAsk(ask: Request): Response | undefined {
    if (ask.method === 'ping') return resultResponse(Json.EMPTY);
    const missing = undeclared(ask, this.handshake.declared);
    if (missing === undefined) return undefined;
    // If the server fails the call with this error, the client is told what it lacks.
    const requiredCapabilities = missing.split('.').reduceRight((inner, name) => ({ [name]: inner }), {});
    const data = ASKS.has(ask.method) ? { requiredCapabilities } : undefined;
    return errorResponse(Code.methodNotFound, `The client has not declared ${missing}`, data);
  }

  answerTo(ask: Request, answer: Json): Response {
    const version = this.handshake.result.get('protocolVersion')?.string ?? LATEST_LEGACY;
    const older = olderAnswer(ask.method, answer, version);
    if (typeof older !== 'string') return resultResponse(older);
    return errorResponse(Code.internal, `The client's answer cannot be passed on: ${version} has no ${older}`);
  }

  /**
   * On a busy machine, asks that were made together can arrive far apart, and a late one would seem to be the next
   * call's. They all come before the answer to a ping. A lone call gets none: a simple server would take it for the answer.
   */
  async gathered(flight: Flight): Promise<void> {
    const certain = async (): Promise<boolean> => this.attribution?.contended(flight) === true && this.ping();
    if (await certain()) return;
    await sleep(GATHER);
    await certain();
  }

  asked(flight: Flight): void {
    this.attribution?.named(flight);
  }

  park(flight: Flight): Response {
    const result = this.parking.park(flight);
    this.attribution?.yieldTurn(flight);
    return resultResponse(result);
  }

  landed(flight: Flight): void {
    if (MAY_ASK.includes(flight.first.method)) this.attribution?.landed(flight);
  }

  private discovered(): Response {
    const { result } = this.handshake;
    const rest = result.without(['protocolVersion', 'serverInfo']);
    return resultResponse(
      rest.with('supportedVersions', [MODERN]).with('capabilities', this.capabilities.without(['tasks'])),
    );
  }

  private own(request: Request): Promise<Response> {
    return this.link.request(request, ownCall(this.principal, new Cancel(), this.unattributed));
  }

  /** Whether the server answers in time. */
  private async ping(): Promise<boolean> {
    if (this.deaf) return false;
    const answer = this.own(newRequest('ping')).finally(() => {
      this.deaf = false;
    });
    const answered = await settles(answer, SIDE_REQUEST_TIME.ping);
    this.deaf = !answered;
    return answered;
  }

  private wantLogs(request: Request): Promise<unknown> | undefined {
    const level = metaOf(request.params).get(LOG_LEVEL)?.string;
    if (level === undefined || !this.capabilities.get('logging')) return undefined;
    if (LOG_LEVELS.indexOf(level) < this.level) {
      this.level = LOG_LEVELS.indexOf(level);
      const setting = this.own(newRequest('logging/setLevel', { level })).catch(() => undefined);
      // The call goes ahead whatever comes of it, and the next one tries again.
      this.settingLevel = settles(
        setting.then((response) => {
          if (!response?.result) this.level = LOG_LEVELS.length;
        }),
        SIDE_REQUEST_TIME.level,
      );
    }
    return this.settingLevel;
  }

  private begin(request: Request, call: Call): Promise<Response> {
    const flight = new Flight(this, request);
    const answer = flight.attach(request, call);
    const legacy = withParams(request, withoutMeta(request.params.with('inputResponses', undefined), MODERN_KEYS));
    const send = (): void => {
      flight.cancel.off(flight.fail);
      // A server in this process may read the headers. No legacy link sends them on.
      const own = { ...ownCall(call.principal, flight.cancel, flight), headers: call.headers };
      this.link.request(legacy, own).then(flight.finish, flight.fail);
    };
    if (this.attribution && MAY_ASK.includes(request.method)) {
      flight.cancel.on(flight.fail);
      this.attribution.admit(flight, send);
    } else send();
    return answer;
  }

  private async resume(retry: Request, call: Call): Promise<Response> {
    const flight = this.parking.claim(retry);
    if (!flight) {
      return errorResponse(
        Code.invalidParams,
        'This requestState is unknown, used or expired, or is for another request',
      );
    }
    const turn = new Promise<void>((go) => this.attribution?.admit(flight, go));
    await call.cancel.race(turn).catch((reason) => {
      flight.cancel.fire(reason);
      throw reason;
    });
    const answer = flight.attach(retry, call);
    flight.answer(retry.params.get('inputResponses') ?? Json.EMPTY);
    return answer;
  }
}
