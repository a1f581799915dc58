/** Spans by OpenTelemetry's semantic conventions for MCP. This file imports the optional packages. */
import {
  type Attributes,
  defaultTextMapGetter,
  defaultTextMapSetter,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  SpanStatusCode,
  type Tracer,
  trace,
} from '@opentelemetry/api';
import { W3CTraceContextPropagator } from '@opentelemetry/core';
import { OTLPTraceExporter } from '@opentelemetry/exporter-trace-otlp-http';
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from '@opentelemetry/resources';
import { BasicTracerProvider, BatchSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { Failure } from '../../protocol/errors.js';
import { FERRY } from '../../protocol/identity.js';
import { type Notification, type Request, type Response, withParams } from '../../protocol/message.js';
import { metaOf, VERSION, withMeta } from '../../protocol/meta.js';
import { LISTEN } from '../../protocol/methods.js';
import type { Call, Service } from '../../protocol/service.js';
import { type Target, targetOf } from '../target.js';
import { clipped, codeOf, outcomeOf, recordedName } from './outcome.js';

const NAME_ATTRIBUTES = { tool: 'gen_ai.tool.name', prompt: 'gen_ai.prompt.name', resource: 'mcp.resource.uri' };

function spanName(target: Target): string {
  const name = target.kind === 'resource' ? undefined : recordedName(target);
  return name ? `${target.method} ${name}` : clipped(target.method);
}

function attributesOf(target: Target): Attributes {
  return {
    'mcp.method.name': clipped(target.method),
    'mcp_ferry.server': target.server,
    ...(target.kind && { [NAME_ATTRIBUTES[target.kind]]: recordedName(target) }),
    ...(target.kind === 'tool' && { 'gen_ai.operation.name': 'execute_tool' }),
  };
}

function finish(span: Span, end: Response | Failure): void {
  const code = codeOf(end)?.toString();
  const type = outcomeOf(end) === 'tool-error' ? 'tool_error' : code;
  if (type !== undefined) {
    span.setAttributes({ 'error.type': type, 'rpc.response.status_code': code });
    // A server's own message may quote arguments, so only ours is recorded.
    span.setStatus({ code: SpanStatusCode.ERROR, message: end instanceof Failure ? end.message : undefined });
  }
  span.end();
}

export class Spans {
  private readonly provider: BasicTracerProvider;
  private readonly tracer: Tracer;
  private readonly propagator = new W3CTraceContextPropagator();

  /** With no `url`, the exporter reads the usual variables. */
  constructor(
    private readonly next: Service,
    url: string | undefined,
  ) {
    const resource = defaultResource()
      .merge(resourceFromAttributes({ 'service.name': FERRY.name, 'service.version': FERRY.version }))
      .merge(detectResources({ detectors: [envDetector] }));
    const exporter = new OTLPTraceExporter(url === undefined ? {} : { url });
    this.provider = new BasicTracerProvider({ resource, spanProcessors: [new BatchSpanProcessor(exporter)] });
    this.tracer = this.provider.getTracer(FERRY.name, FERRY.version);
  }

  request(request: Request, call: Call): Promise<Response> {
    const target = targetOf(this.next, request, call.server);
    const span = this.begin(target, request, call);
    span.setAttribute('jsonrpc.request.id', clipped(request.id.string ?? request.id.bytes));
    const pending = this.next.request(this.under(span, request), call);
    pending.then(
      (response) => finish(span, response),
      (error) => {
        // A subscription ends by being cancelled.
        if (request.method === LISTEN && call.cancel.reason?.kind === 'cancelled') span.end();
        else finish(span, Failure.from(error));
      },
    );
    return pending;
  }

  notify(notification: Notification, call: Call): void {
    const target = { method: notification.method, server: call.server, kind: undefined, name: undefined };
    const span = this.begin(target, notification, call);
    this.next.notify(this.under(span, notification), call);
    span.end();
  }

  /** A refusal from headers alone. Its `_meta` was never read, so the span has no parent. */
  refused(target: Target, failure: Failure): void {
    const options = { kind: SpanKind.SERVER, attributes: attributesOf(target) };
    finish(this.tracer.startSpan(spanName(target), options, ROOT_CONTEXT), failure);
  }

  /** Exports what is left. */
  close(): Promise<void> {
    return this.provider.shutdown();
  }

  private begin(target: Target, { params }: Request | Notification, { headers, session }: Call): Span {
    const meta = metaOf(params);
    const carried = { traceparent: meta.get('traceparent')?.string, tracestate: meta.get('tracestate')?.string };
    const parent = this.propagator.extract(ROOT_CONTEXT, carried, defaultTextMapGetter);
    const transport = trace.getSpanContext(this.propagator.extract(ROOT_CONTEXT, headers ?? {}, defaultTextMapGetter));
    const version = meta.get(VERSION)?.string ?? headers?.['mcp-protocol-version'];
    const attributes: Attributes = {
      ...attributesOf(target),
      'mcp.protocol.version': version && clipped(String(version)),
      'mcp.session.id': session?.id,
      'network.transport': headers ? 'tcp' : 'pipe',
      'network.protocol.name': headers && 'http',
    };
    const links = transport ? [{ context: transport }] : [];
    return this.tracer.startSpan(spanName(target), { kind: SpanKind.SERVER, attributes, links }, parent);
  }

  /** The message, with our span as the parent of whatever the server records. */
  private under<T extends Request | Notification>(span: Span, message: T): T {
    const carrier: { traceparent?: string } = {};
    this.propagator.inject(trace.setSpan(ROOT_CONTEXT, span), carrier, defaultTextMapSetter);
    return withParams(message, withMeta(message.params, 'traceparent', carrier.traceparent));
  }
}
