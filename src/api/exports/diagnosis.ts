export type { FormAnswer } from '../../probe/form.js';
export type { Finding, ProbeReport } from '../../probe/report.js';
export { type TraceRecord, type TracerOptions, tracer } from '../../probe/tracer.js';
export { type CallToolOptions, callTool, type ToolProgress, type ToolResult } from '../call-tool.js';
export { type ProbeOptions, type ProbeTarget, probe } from '../probe.js';
export { type ConfigReport, type ProbeConfigOptions, probeConfig } from '../probe-config.js';
