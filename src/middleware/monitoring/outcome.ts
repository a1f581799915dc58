/** How requests end, for the audit log, metrics and spans alike. */
import { Failure, type FailureKind } from '../../protocol/errors.js';
import { errorCode, type Response } from '../../protocol/message.js';
import { type Context, type Principal, type Service, wrap } from '../../protocol/service.js';
import { onRefusal } from '../refusals.js';
import { type Target, targetOf } from '../target.js';

/** `error` is a JSON-RPC error from the server, and `tool-error` a result with `isError`. */
export type Outcome = 'ok' | 'input-required' | 'task' | 'tool-error' | 'error' | FailureKind;

export function outcomeOf(end: Response | Failure): Outcome {
  if (end instanceof Failure) return end.kind;
  if (!end.result) return 'error';
  let outcome: Outcome = 'ok';
  for (const { name, value } of end.result.members) {
    if (name === 'isError' && value.bytes === 'true') return 'tool-error';
    if (name !== 'resultType') continue;
    if (value.bytes === '"input_required"') outcome = 'input-required';
    else if (value.bytes === '"task"') outcome = 'task';
  }
  return outcome;
}

export function codeOf(end: Response | Failure): number | undefined {
  return end instanceof Failure ? end.code : errorCode(end);
}

/** No name that a client sends can make a long record. */
export function clipped(text: string): string {
  return text.length > 256 ? `${text.slice(0, 256)}…` : text;
}

/** What a request names, fit to record. A URI loses its credentials, query and fragment; `data:` is all content. */
export function recordedName({ kind, name }: Target): string | undefined {
  if (name === undefined || kind !== 'resource') return name && clipped(name);
  const path = name.slice(0, 8192).split(/[?#]/, 1)[0] as string;
  return /^\s*data:/i.test(path) ? 'data:' : clipped(path.replace(/^([^/]*\/\/)[^/]*@/, '$1'));
}

export interface Observer {
  /** The number of requests in flight has changed. */
  opened?(target: Target, change: 1 | -1): void;
  ended(target: Target, principal: Principal, end: Response | Failure, ms: number): void;
}

/** `next`, with each request reported as it ends. Those that a gate refuses are reported too. */
export function observed(next: Service, context: Context, observer: Observer): Service {
  const unsubscribe = onRefusal(context, (target, principal, failure) => observer.ended(target, principal, failure, 0));
  return wrap(next, {
    request(request, call) {
      const target = targetOf(next, request, call.server);
      const since = performance.now();
      const pending = next.request(request, call);
      const ended = (end: Response | Failure): void => {
        observer.opened?.(target, -1);
        observer.ended(target, call.principal, end, performance.now() - since);
      };
      observer.opened?.(target, 1);
      pending.then(ended, (error) => ended(Failure.from(error)));
      return pending;
    },
    close() {
      unsubscribe();
      return next.close();
    },
  });
}
