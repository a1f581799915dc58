import { randomUUID } from 'node:crypto';
import { Json } from '../json/json.js';
import { Cancel } from '../protocol/cancel.js';
import { Code, Failure } from '../protocol/errors.js';
import {
  errorMessage,
  errorResponse,
  newRequest,
  type Request,
  type Response,
  withParams,
} from '../protocol/message.js';
import type { Call, Peer } from '../protocol/service.js';

/** A server that keeps asking is cut off here. */
const MAX_ROUNDS = 100;
/** Before a retry that has nothing to answer: the server only wants time. */
const PAUSE = 250;

export function needsInput(response: Response): boolean {
  return response.result?.get('resultType')?.string === 'input_required';
}

/** Puts `inputRequests` to a legacy client, all at once, and gives the `inputResponses`. Rejects with a Failure. */
export async function askClient(inputRequests: Json, peer: Peer, cancel: Cancel): Promise<Json> {
  const round = new Cancel();
  const follow = round.fire.bind(round);
  cancel.on(follow);
  try {
    const answers = inputRequests.members.map(async ({ name, value }) => {
      const method = value.get('method')?.string ?? '';
      const given = value.get('params') ?? Json.EMPTY;
      const params = given.get('mode')?.string === 'url' ? given.with('elicitationId', randomUUID()) : given;
      const response = await peer.request?.(newRequest(method, params), round);
      if (response?.result) return { name, key: undefined, value: response.result };
      const reason = `The client did not answer ${method}: ${response ? errorMessage(response) : 'it takes no requests'}`;
      throw new Failure('invalid', reason, { mayHaveRun: true, code: Code.internal });
    });
    return Json.fromMembers(await Promise.all(answers));
  } finally {
    cancel.off(follow);
    round.fire('The answer is no longer needed');
  }
}

/** Answers a modern server's `input_required` for a legacy client, round after round, and gives the last response. */
export async function answerRounds(
  request: Request,
  first: Response,
  call: Call,
  send: (retry: Request) => Promise<Response>,
): Promise<Response> {
  let response = first;
  for (let round = 0; needsInput(response); round++) {
    if (round === MAX_ROUNDS)
      return errorResponse(Code.internal, `The server asked for input ${MAX_ROUNDS} times in a row`);
    const asks = response.result?.get('inputRequests');
    const answers = asks?.members.length
      ? await askClient(asks, call.peer, call.cancel)
      : await call.cancel.sleep(PAUSE);
    const params = request.params
      .with('inputResponses', answers)
      .with('requestState', response.result?.get('requestState'));
    response = await send(withParams(request, params));
  }
  return response;
}
