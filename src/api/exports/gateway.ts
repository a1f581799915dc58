export type { SandboxOptions } from '../../config/sandbox.js';
export { balance, type HealthOptions, type MergeOptions, merge, type RouteOptions, route } from '../combine.js';
export { type ConfigOptions, type ConfigSource, fromConfig } from '../from-config.js';
export { fromSandbox } from '../from-sandbox.js';
