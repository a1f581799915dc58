import { UsageError } from '../../protocol/errors.js';
import { whole } from '../environment.js';
import type { Feature, Plan } from '../plan.js';

/** OpenTelemetry's variables do not tell letter case in a choice, or an empty value from none. */
function otel(name: string): string | undefined {
  return process.env[`OTEL_${name}`]?.trim().toLowerCase() || undefined;
}

/** The variables may be meant for the server alone, so what keeps us from following them is only a warning. */
async function addTracing({ log, middleware }: Plan['outlet']): Promise<void> {
  const endpoint = otel('EXPORTER_OTLP_TRACES_ENDPOINT') ?? otel('EXPORTER_OTLP_ENDPOINT');
  const wanted = otel('TRACES_EXPORTER')?.includes('otlp') ?? endpoint !== undefined;
  if (!wanted || otel('SDK_DISABLED') === 'true') return;
  if ((otel('EXPORTER_OTLP_TRACES_PROTOCOL') ?? otel('EXPORTER_OTLP_PROTOCOL')) === 'grpc') {
    log.warn('Tracing is off: spans are exported over HTTP, and the OTLP protocol is set to grpc');
    return;
  }
  try {
    middleware.push(await (await import('../../middleware/monitoring/tracing.js')).tracing());
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
    log.warn(error.message);
  }
}

export const monitoring: Feature = {
  options(command) {
    command
      .optionsGroup('Monitoring (spans are exported if OTEL_EXPORTER_OTLP_ENDPOINT is set):')
      .option('--audit', 'log a line for each request: who, what, outcome and time')
      .option('--metrics', 'serve Prometheus metrics at /metrics, behind authentication')
      .option('--metrics-scope <scope>', 'serve them only to callers with this scope')
      .option('--metrics-port <port>', 'serve them on a port of their own, with no authentication', whole)
      .option('--metrics-host <address>', 'the address for that port (default: 127.0.0.1)');
  },
  apply: (_flags, { outlet }) => addTracing(outlet),
};
