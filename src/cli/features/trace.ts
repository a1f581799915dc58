import type { TraceFlags } from '../diagnosis/start-trace.js';
import type { Feature } from '../plan.js';

export const trace: Feature<TraceFlags> = {
  options(command) {
    command
      .optionsGroup('Tracing:')
      .option('--trace', 'show each message on stderr')
      .option('--trace-file <file>', 'append each message to a JSON Lines file')
      .option('--trace-bodies', 'trace arguments and results too, less credentials');
  },
  async apply(flags, plan) {
    if (!flags.trace && !flags.traceBodies && flags.traceFile === undefined) return;
    await (await import('../diagnosis/start-trace.js')).startTrace(flags, plan);
  },
};
