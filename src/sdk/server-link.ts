import { copyIn, messageOut } from '../embedded/values.js';
import { Json } from '../json/json.js';
import { settles } from '../protocol/cancel.js';
import { Code, describe, Failure, UsageError } from '../protocol/errors.js';
import { errorResponse, type Message, withId } from '../protocol/message.js';
import type { Call, Context } from '../protocol/service.js';
import type { Era } from '../protocol/versions.js';
import { MessageLink } from '../wire/message-link.js';
import { type CallExtra, extraOf } from './call-extra.js';
import { makeModern, unsupportedSdk } from './modern-era.js';
import { insufficientScope, NO_SCOPES } from './scopes.js';
import {
  type Challenge,
  type Core,
  coreOf,
  isV2,
  type ScopeResolver,
  type SdkMessage,
  type SdkServer,
  type ServerTransport,
} from './types.js';

/** How long a server's own `close` may take. */
const CLOSE_TIME = 5000;

/** One instance of an SDK server, connected to a transport that is this link. */
export class ServerLink extends MessageLink {
  /** Resolves when the server is connected, or with nothing if it could not be. */
  protected readonly connected: Promise<Core | undefined>;
  private readonly transport: ServerTransport = {
    start: async () => {},
    send: async (message, options) => this.take(message, options?.relatedRequestId),
    close: async () => {
      if (this.disconnected) return;
      this.disconnected = true;
      this.end(new Failure('unavailable', 'The server closed itself', { mayHaveRun: true }));
      this.transport.onclose?.();
    },
    setScopeChallengeResolver: (resolver) => {
      this.resolver = resolver;
    },
  };
  private server: SdkServer | undefined = undefined;
  private resolver: ScopeResolver | undefined = undefined;
  private ready = false;
  private disconnected = false;
  /** Set while a message is delivered, if the SDK finds it malformed. It would never be answered. */
  private dropped = false;

  constructor(context: Context, era: Era, make: () => Promise<SdkServer>) {
    super(context);
    this.connected = this.connect(era, make).catch((cause) => {
      const failure = new Failure('unavailable', 'The server could not be made', { cause });
      if (!this.closed.reason) context.log.warn(describe(failure));
      this.end(failure);
      return undefined;
    });
  }

  async close(): Promise<void> {
    this.end(new Failure('unavailable', 'The server was stopped', { mayHaveRun: true }));
    const closing = this.connected.then(() => {
      const { server } = this;
      this.server = undefined;
      return server?.close();
    });
    const warn = (error: unknown): void => this.context.log.warn(`The server did not close: ${describe(error)}`);
    await settles(closing.catch(warn), CLOSE_TIME);
  }

  protected transmit(message: Message, call: Call | undefined): void {
    if (!this.ready) {
      this.connected.then(() => this.closed.reason || this.transmit(message, call));
      return;
    }
    const value = messageOut<SdkMessage>(message);
    if (message.kind !== 'request' || !call) this.transport.onmessage?.(value);
    else this.admit(message.id, value, call);
  }

  private async connect(era: Era, make: () => Promise<SdkServer>): Promise<Core> {
    const server = await make();
    const core = coreOf(server);
    this.server = server;
    // A 1.x server refuses `server/discover` by itself, and is then opened as a legacy one.
    if (era === 'modern' && isV2(core)) await makeModern(core);
    await server.connect(this.transport as never);
    if (isV2(core) && (server as object) !== core && !this.resolver) throw unsupportedSdk('it offers no scope check');
    if (!this.transport.onmessage) throw new UsageError("The factory's server did not take the transport");
    const { onerror } = core;
    core.onerror = (error) => {
      this.dropped ||= error.message.startsWith('Unknown message type');
      onerror?.call(core, error);
    };
    this.ready = true;
    return core;
  }

  /** Runs the scope check that the SDK leaves to its transport. */
  private admit(id: Json, request: SdkMessage, call: Call): void {
    try {
      const extra = extraOf(call);
      if (call.session && call.headers) this.transport.sessionId = call.session.id;
      const challenge = this.resolver?.({ request, authInfo: call.principal.anonymous ? NO_SCOPES : extra.authInfo });
      if (challenge === undefined) this.deliver(id, request, extra, undefined);
      else {
        Promise.resolve(challenge)
          .then((found) => this.deliver(id, request, extra, found))
          .catch((error) => this.calls.fail(id, Failure.from(error)));
      }
    } catch (error) {
      this.calls.fail(id, Failure.from(error));
    }
  }

  private deliver(id: Json, request: SdkMessage, extra: CallExtra, challenge: Challenge | undefined): void {
    if (challenge !== undefined) throw insufficientScope(challenge, extra.authInfo);
    if (!this.calls.callOf(id)) return;
    this.dropped = false;
    this.transport.onmessage?.(request, extra);
    if (this.dropped) this.receive(withId(errorResponse(Code.invalidRequest, 'The request is malformed'), id));
  }

  private take({ id: given, method, params, result, error }: SdkMessage, related: string | number | undefined): void {
    if (this.closed.reason) return;
    const { maxMessage } = this.context;
    const id = given === undefined ? undefined : Json.of(given);
    if (method === undefined) {
      try {
        const body = copyIn((result ?? error) as object, maxMessage);
        const failed = result === undefined;
        this.receive({ kind: 'response', id, result: failed ? undefined : body, error: failed ? body : undefined });
      } catch (failure) {
        this.calls.fail(id, failure);
      }
      return;
    }
    const body = { method, params: params ? copyIn(params, maxMessage) : Json.EMPTY };
    const message: Message = id ? { kind: 'request', id, ...body } : { kind: 'notification', ...body };
    this.receive(message, related === undefined ? undefined : Json.of(related));
  }
}
