/** A modern request that only one replica can answer, carried there as a message. */
import type { Bytes } from '../json/bytes.js';
import { Cancel } from '../protocol/cancel.js';
import { parse, toMessage } from '../protocol/decode.js';
import { Failure, type FailureKind } from '../protocol/errors.js';
import { encode, type Request, type Response, withId } from '../protocol/message.js';
import type { Call, HttpHeaders, Peer, Principal, Send } from '../protocol/service.js';
import { Outbox } from '../wire/outbox.js';
import { splitHead, type Tunnel, withHead } from './tunnel.js';

/** What may wait for the other replica beside progress and logs. */
const ROOM = 4 * 2 ** 20;

/** `call` goes through the owner's middleware. `listen` goes straight to its server, for changes alone. */
export interface CallHead {
  readonly kind: 'call' | 'listen';
  readonly principal: Principal;
  readonly headers: HttpHeaders | undefined;
  readonly server: string | undefined;
}

interface Failed extends Pick<Failure, 'message' | 'mayHaveRun' | 'status' | 'code'> {
  readonly kind: FailureKind;
  readonly headers?: Record<string, string>;
}

export function replicaLost(): Failure {
  return new Failure('overloaded', 'The replica that had this call was lost, or the store was', { mayHaveRun: true });
}

/** Gives undefined if the replica never saw the request. Rejects with a Failure. */
export function sendCall(
  tunnel: Tunnel,
  kind: CallHead['kind'],
  request: Request,
  call: Call,
): Promise<Response | undefined> {
  const { principal, headers, server, cancel } = call;
  const answer = new Promise<Response | undefined>((resolve, reject) => {
    if (cancel.reason) throw cancel.reason;
    tunnel.onMessage = (bytes) => {
      const [failed, body] = splitHead<Failed | null>(bytes);
      if (failed) return reject(new Failure(failed.kind, failed.message, failed));
      const message = toMessage(parse(body));
      if (message.kind === 'response') resolve(message);
      else if (message.kind === 'notification') call.peer.notify(message);
    };
    tunnel.onClose = (ending) => (ending === 'undelivered' ? resolve(undefined) : reject(replicaLost()));
    tunnel.write(withHead({ kind, principal, headers, server } satisfies CallHead, encode(request)));
  });
  return cancel.race(answer).finally(() => tunnel.destroy());
}

/** The owner's side. */
export async function serveCall(tunnel: Tunnel, head: CallHead, body: Bytes, send: Send): Promise<void> {
  const cancel = new Cancel();
  const outbox = new Outbox(tunnel, ROOM, () => {
    outbox.destroy();
    cancel.fire('The other replica does not read');
  });
  tunnel.onClose = () => cancel.fire('The client closed the response');
  const peer: Peer = { notify: (message) => outbox.write(withHead(null, encode(message)), message) };
  const { principal, headers, server } = head;
  try {
    const request = toMessage(parse(body)) as Request;
    const response = await send(request, { principal, headers, server, session: undefined, peer, cancel });
    outbox.write(withHead(null, encode(withId(response, request.id))));
  } catch (error) {
    const { kind, message, mayHaveRun, status, code, headers } = Failure.from(error);
    outbox.write(withHead({ kind, message, mayHaveRun, status, code, headers } satisfies Failed));
  }
  outbox.end();
}
