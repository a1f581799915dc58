import type { Log } from '../../protocol/log.js';
import type { Middleware } from '../../protocol/service.js';
import { clipped, codeOf, observed, outcomeOf, recordedName } from './outcome.js';

export interface AuditOptions {
  /** Gets each line at level `info`. Default: the outlet's log. */
  log?: Log | undefined;
}

/** Logs who asked for what, how it ended and how long it took, and never arguments or results. Put it first. */
export function audit({ log }: AuditOptions = {}): Middleware {
  return (next, context) =>
    observed(next, context, {
      ended(target, principal, end, ms) {
        (log ?? context.log).info('audit', {
          principal: principal.id,
          method: clipped(target.method),
          server: target.server,
          ...(target.kind && { [target.kind]: recordedName(target) }),
          outcome: outcomeOf(end),
          code: codeOf(end),
          ms: Math.round(ms * 10) / 10,
        });
      },
    });
}
