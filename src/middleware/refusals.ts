/** A request that a gate refuses reaches no Service. This lets an outlet's audit log and metrics hear of it. */
import type { Failure } from '../protocol/errors.js';
import type { Exchange, Gate } from '../protocol/exchange.js';
import type { Context, Principal, Service } from '../protocol/service.js';
import { claimedTarget, type Target } from './target.js';

type Listener = (target: Target, principal: Principal, failure: Failure) => void;

const listeners = new WeakMap<Context, Set<Listener>>();

/** Gives the function that ends the subscription. */
export function onRefusal(context: Context, listener: Listener): () => void {
  const all = listeners.get(context) ?? new Set();
  listeners.set(context, all.add(listener));
  return () => all.delete(listener);
}

/** For a refusal that is made before the audit log and metrics see the request. Gives `failure` back. */
export function reported(context: Context, target: Target, principal: Principal, failure: Failure): Failure {
  for (const listener of listeners.get(context) ?? []) listener(target, principal, failure);
  return failure;
}

/** A gate that refuses a modern request from its headers, if `check` gives a reason. */
export function refusingGate(
  next: Service,
  context: Context,
  active: () => boolean,
  check: (target: Target, exchange: Exchange) => Failure | undefined,
): Gate {
  return (exchange) => {
    const target = active() ? claimedTarget(next, exchange) : undefined;
    const failure = target && check(target, exchange);
    if (!target || !failure) return false;
    throw reported(context, target, exchange.principal, failure);
  };
}
