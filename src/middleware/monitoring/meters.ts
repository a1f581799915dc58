import type * as Prometheus from 'prom-client';
import type { Failure } from '../../protocol/errors.js';
import type { Response } from '../../protocol/message.js';
import { LISTEN } from '../../protocol/methods.js';
import type { Principal, Service } from '../../protocol/service.js';
import { METHODS, type Target } from '../target.js';
import { type Observer, type Outcome, outcomeOf } from './outcome.js';

const OTHER = 'other';
/** The most tools that get a label of their own, and the longest name that can be one. */
const MAX_TOOLS = 500;
const MAX_LABEL = 128;
const SECONDS = [0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600];

/** The figures for one method of one server. */
interface Series {
  readonly labels: { readonly server: string; readonly method: string };
  /** By tool, which is empty for other methods. */
  readonly counts: Map<string, Map<Outcome, number>>;
}

/** The process's own metrics cannot be stopped once begun, so every outlet shares them. */
let processMetrics: Prometheus.Registry | undefined;

/** Counts requests in plain maps, and hands the figures to prom-client when it is scraped. */
export class Meters implements Observer {
  private readonly series = new Map<string, Map<string, Series>>();
  private tools = 0;
  private calls = 0;
  private streams = 0;
  private durations: Prometheus.Histogram<'server' | 'method'> | undefined = undefined;

  opened({ method }: Target, change: 1 | -1): void {
    if (method === LISTEN) this.streams += change;
    else this.calls += change;
  }

  ended(target: Target, _principal: Principal, end: Response | Failure, ms: number): void {
    const { labels, counts } = this.seriesOf(target);
    const outcome = outcomeOf(end);
    const tool = target.kind === 'tool' ? (target.name ?? OTHER) : '';
    let outcomes = counts.get(tool);
    if (!outcomes) {
      // Some servers report an unknown tool as a tool's error, so only success shows that a name was not invented.
      const real = outcome === 'ok' && this.tools < MAX_TOOLS && tool.length <= MAX_LABEL;
      if (real && tool !== '') this.tools++;
      const label = real || tool === '' ? structuredClone(tool) : OTHER;
      outcomes = counts.get(label) ?? new Map();
      counts.set(label, outcomes);
    }
    outcomes.set(outcome, (outcomes.get(outcome) ?? 0) + 1);
    if (target.method !== LISTEN) this.durations?.observe(labels, ms / 1000);
  }

  /** Gives the function that renders every metric. */
  register(prometheus: typeof Prometheus, service: Service): () => Promise<string> {
    const { Counter, Gauge, Histogram, Registry } = prometheus;
    if (!processMetrics) {
      processMetrics = new Registry();
      prometheus.collectDefaultMetrics({ register: processMetrics });
    }
    const registry = Registry.merge([processMetrics]);
    const registers = [registry];
    const gauge = (name: string, help: string, labelNames: string[] = []): Prometheus.Gauge =>
      new Gauge({ name: `mcp_ferry_${name}`, help, labelNames, registers });
    const calls = gauge('calls_in_flight', 'Requests that await an answer');
    const streams = gauge('streams_open', 'Open subscriptions/listen streams');
    const ready = gauge('server_ready', 'Whether a server is ready, as /readyz shows it', ['server']);
    const requests = new Counter({
      name: 'mcp_ferry_requests_total',
      help: 'Requests that have ended',
      labelNames: ['server', 'method', 'tool', 'outcome'],
      registers,
    });
    this.durations = new Histogram({
      name: 'mcp_ferry_request_duration_seconds',
      help: 'Time from a validated request to its answer',
      labelNames: ['server', 'method'],
      buckets: SECONDS,
      registers,
    });
    return () => {
      const status = service.status();
      calls.set(this.calls);
      streams.set(this.streams);
      ready.reset();
      for (const [server, one] of Object.entries(status.servers ?? { '': status })) {
        ready.set({ server }, Number(one.ready));
      }
      requests.reset();
      for (const { labels, counts } of [...this.series.values()].flatMap((methods) => [...methods.values()])) {
        for (const [tool, outcomes] of counts) {
          for (const [outcome, count] of outcomes) requests.inc({ ...labels, tool, outcome }, count);
        }
      }
      return registry.metrics();
    };
  }

  private seriesOf({ server = '', method: given }: Target): Series {
    const known = this.series.get(server)?.get(given);
    if (known) return known;
    // A label that is a slice would pin its whole message.
    const labels = structuredClone({ server, method: METHODS.has(given) ? given : OTHER });
    const methods = this.series.get(server) ?? new Map<string, Series>();
    const series = methods.get(labels.method) ?? { labels, counts: new Map() };
    this.series.set(labels.server, methods.set(labels.method, series));
    return series;
  }
}
