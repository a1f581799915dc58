import { type Call, type Middleware, type Principal, type Session, wrap } from '../../protocol/service.js';

/** Lets only the named variables of a caller's own through, so that one server is not given another's credentials. */
export function callerEnv(names: readonly string[]): Middleware {
  const narrow = (principal: Principal): Principal => {
    const kept = Object.entries(principal.env ?? {}).filter(([name]) => names.includes(name));
    return { ...principal, env: kept.length > 0 ? Object.fromEntries(kept) : undefined };
  };
  const sessions = new WeakMap<Session, Session>();
  const narrowed = (call: Call): Call => {
    const { principal, session } = call;
    if (!principal.env && !session?.principal.env) return call;
    if (session?.principal.env && !sessions.has(session))
      sessions.set(session, { ...session, principal: narrow(session.principal) });
    return { ...call, principal: narrow(principal), session: session && (sessions.get(session) ?? session) };
  };
  return (next) =>
    wrap(next, {
      request: (request, call) => next.request(request, narrowed(call)),
      notify: (notification, call) => next.notify(notification, narrowed(call)),
    });
}
