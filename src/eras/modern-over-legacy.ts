import { Json } from '../json/json.js';
import { Cancel } from '../protocol/cancel.js';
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
import { ASKS, LISTEN, LOG, MAY_ASK } from '../protocol/methods.js';
import { type Call, NO_PEER, ownCall, type Peer, type Principal } from '../protocol/service.js';
import { MODERN } from '../protocol/versions.js';
import { Attribution } from './attribution.js';
import { Flight, type FlightOwner } from './flight.js';
import { LegacyListens } from './legacy-listens.js';
import { Parking } from './parking.js';
import { modernizer, URL_KEY } from './results.js';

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

  constructor(
    private readonly link: Link,
    private readonly handshake: Handshake,
    instance: string,
  ) {
    const { result, declared } = handshake;
    this.closed = link.closed;
    this.capabilities = result.get('capabilities') ?? Json.EMPTY;
    this.translate = modernizer(result.get('serverInfo'));
    this.listens = new LegacyListens(this.capabilities, (request) => this.own(request), link.closed);
    this.parking = new Parking(instance);
    this.attribution = [...ASKS.values()].some((name) => declared.get(name)) ? new Attribution() : undefined;
    const peer = (log: () => Peer): Peer => ({
      notify: (notification) =>
        notification.method === LOG ? log().notify(notification) : this.listens.deliver(notification),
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
    if (this.handshake.declared.get(ASKS.get(ask.method) ?? '')) return undefined;
    return errorResponse(Code.methodNotFound, `The client does not take ${ask.method}`);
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
    return this.link.request(request, ownCall(this.handshake.principal, new Cancel(), this.unattributed));
  }

  private wantLogs(request: Request): Promise<unknown> | undefined {
    const level = metaOf(request.params).get(LOG_LEVEL)?.string;
    if (level === undefined || !this.capabilities.get('logging')) return undefined;
    if (LOG_LEVELS.indexOf(level) < this.level) {
      this.level = LOG_LEVELS.indexOf(level);
      // If the link has failed, the call itself will say so.
      this.settingLevel = this.own(newRequest('logging/setLevel', { level })).catch(() => {});
    }
    return this.settingLevel;
  }

  private begin(request: Request, call: Call): Promise<Response> {
    const flight = new Flight(this, request);
    const answer = flight.attach(request, call);
    const legacy = withParams(request, withoutMeta(request.params.with('inputResponses', undefined), MODERN_KEYS));
    const send = (): void => {
      flight.cancel.off(flight.fail);
      this.link.request(legacy, ownCall(call.principal, flight.cancel, flight)).then(flight.finish, flight.fail);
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
