import { settles } from '../../protocol/cancel.js';
import { describe } from '../../protocol/errors.js';
import { optional } from '../../protocol/optional.js';
import { type Middleware, wrap } from '../../protocol/service.js';
import { onRefusal } from '../refusals.js';

export interface TracingOptions {
  /** Where spans are posted, such as `http://localhost:4318/v1/traces`. Default: what the `OTEL_*` variables say. */
  url?: string | undefined;
}

const PACKAGES = ['api', 'core', 'exporter-trace-otlp-http', 'resources', 'sdk-trace-base'];
/** A collector that is down must not hold up a shutdown for longer. */
const FLUSH_TIME = 3000;

/**
 * Records an OpenTelemetry span for each message from a client, continues `traceparent` in `_meta`, and exports by
 * OTLP over HTTP. Put it first. Rejects with a UsageError if OpenTelemetry's packages are not installed.
 */
export async function tracing({ url }: TracingOptions = {}): Promise<Middleware> {
  const packages = PACKAGES.map((name) => `@opentelemetry/${name}`);
  const { Spans } = await optional('Tracing', packages, () => import('./spans.js'));
  return (next, context) => {
    const spans = new Spans(next, url);
    onRefusal(context, (target, _principal, failure) => spans.refused(target, failure));
    return wrap(next, {
      request: (request, call) => spans.request(request, call),
      notify: (notification, call) => spans.notify(notification, call),
      async close() {
        await next.close();
        const flushed = spans.close().catch((error) => context.log.warn(`Spans were not exported: ${describe(error)}`));
        if (!(await settles(flushed, FLUSH_TIME))) context.log.warn('Spans were not exported: the collector is silent');
      },
    });
  };
}
