import type { SandboxOptions } from '../../config/sandbox.js';
import type { Shape } from '../check-options.js';
import { checked } from '../checked.js';
import * as combine from '../combine.js';
import type { CommandOptions } from '../from-command.js';
import * as config from '../from-config.js';
import * as sandbox from '../from-sandbox.js';
import { duration, flag, object, text, texts } from '../option-kinds.js';
import { COMMAND } from '../option-shapes.js';

export type { HealthOptions, MergeOptions, RouteOptions } from '../combine.js';
export type { ConfigOptions, ConfigSource } from '../from-config.js';
export type { SandboxOptions };

const HEALTH: Shape<combine.HealthOptions> = { healthInterval: duration };
const MERGE: Shape<combine.MergeOptions> = { ...HEALTH, patience: duration };
const ROUTE: Shape<combine.RouteOptions> = { ...HEALTH, param: text, argument: text, default: text, to: object };
const CONFIG: Shape<config.ConfigOptions> = {
  env: object,
  inputs: object,
  prefer: text,
  defaults: object,
  only: text,
  ownOrigins: texts,
  watch: flag,
  store: text,
  settings: object,
};
const SANDBOX: Shape<CommandOptions & SandboxOptions> = {
  ...COMMAND,
  read: texts,
  write: texts,
  readOnly: texts,
  hide: texts,
  network: flag,
  wrapper: texts,
};

export const merge: typeof combine.merge = checked(combine.merge, 'merge', MERGE);
export const route: typeof combine.route = checked(combine.route, 'route', ROUTE, 0);
export const balance: typeof combine.balance = checked(combine.balance, 'balance', HEALTH);
export const fromConfig: typeof config.fromConfig = checked(config.fromConfig, 'fromConfig', CONFIG);
export const fromSandbox: typeof sandbox.fromSandbox = checked(sandbox.fromSandbox, 'fromSandbox', SANDBOX, 2);
