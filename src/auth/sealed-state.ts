/** Ties each `requestState` to its caller. A server behind us cannot: it does not know who is calling. */
import { createHmac, randomBytes, timingSafeEqual } from 'node:crypto';
import { Code } from '../protocol/errors.js';
import { errorResponse, type Response, withParams, withResult } from '../protocol/message.js';
import { type Middleware, type Principal, wrap } from '../protocol/service.js';

const SEALED = /^[^.]*\.([\w-]{43})\./;
const STATE = 'requestState';

const FOREIGN =
  'A requestState that another process signed was refused. ' +
  'To let calls go on across replicas and restarts, give them all one MCP_FERRY_STATE_SECRET (stateSecret)';

/** Principals that it is not `wanted` for pass as they are. */
export function sealedState(secret: string | undefined, wanted: (principal: Principal) => boolean): Middleware {
  return (next, { instance, log }) => {
    let advised = secret !== undefined;
    const advise = (sealed: string): void => {
      if (advised || !SEALED.test(sealed) || sealed.startsWith(`${instance}.`)) return;
      advised = true;
      log.warn(FOREIGN);
    };
    const key = secret ?? randomBytes(32);
    const mac = (state: string, { id, env }: Principal): string =>
      createHmac('sha256', key)
        .update(JSON.stringify([id, env, state]))
        .digest('base64url');
    const seal = (response: Response, principal: Principal): Response => {
      const { result } = response;
      const state = result?.get(STATE)?.string;
      if (state === undefined || result?.get('resultType')?.string !== 'input_required') return response;
      // Replicas find the process that holds the key by this prefix.
      return withResult(response, result.with(STATE, `${instance}.${mac(state, principal)}.${state}`));
    };
    const unseal = (sealed: string, principal: Principal): string | undefined => {
      const [prefix = '', given] = SEALED.exec(sealed) ?? [];
      const state = sealed.slice(prefix.length);
      return given && timingSafeEqual(Buffer.from(given), Buffer.from(mac(state, principal))) ? state : undefined;
    };
    return wrap(next, {
      request(request, call) {
        if (!wanted(call.principal)) return next.request(request, call);
        const sealed = request.params.get(STATE);
        const state = sealed && unseal(sealed.string ?? '', call.principal);
        if (sealed && sealed.type !== 'null' && state === undefined) {
          advise(sealed.string ?? '');
          const message = "The requestState is unknown, or another caller's; start the call again";
          return Promise.resolve(errorResponse(Code.invalidParams, message));
        }
        const opened = state === undefined ? request : withParams(request, request.params.with(STATE, state));
        return next.request(opened, call).then((response) => seal(response, call.principal));
      },
    });
  };
}
