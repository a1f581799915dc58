import type { OutletOptions } from '../../api/outlet.js';
import type { Feature } from '../plan.js';

/** The limits that `serve` and `connect` share. */
export const outlet: Feature<OutletOptions> = {
  options(command) {
    command
      .optionsGroup('Limits:')
      .option('--modern-only', 'serve revision 2026-07-28 alone')
      .option('--max-message <size>', 'the largest message in either direction (default: 64MiB)')
      .option('--timeout <duration>', 'the longest silence from the server; progress resets it (default: none)')
      .option('--max-time <duration>', "a call's whole time (default: 1h)")
      .option('--drain <duration>', 'how long calls may finish at shutdown (default: 10s)');
  },
  apply({ modernOnly, maxMessage, timeout, maxTime, drain }, plan) {
    Object.assign(plan.outlet, { modernOnly, maxMessage, timeout, maxTime, drain });
  },
};
