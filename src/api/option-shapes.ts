/** The options of each source and outlet, for checks at run time. */
import type { Shape } from './check-options.js';
import type { CommandOptions } from './from-command.js';
import type { HandlerOptions } from './from-handler.js';
import type { UrlOptions } from './from-url.js';
import type { HttpOptions } from './http-outlet.js';
import {
  callback,
  duration,
  either,
  flag,
  listOf,
  log,
  number,
  object,
  signal,
  size,
  text,
  texts,
  textsByName,
  withMethods,
} from './option-kinds.js';
import type { OutletOptions } from './outlet.js';
import type { PoolOptions } from './pool-options.js';
import type { ServeHttpOptions } from './serve-http.js';
import type { ServeStdioOptions } from './serve-stdio.js';

export const POOL: Shape<PoolOptions> = { isolate: text, maxChildren: number, childIdle: duration, spare: flag };

export const COMMAND: Shape<CommandOptions> = {
  ...POOL,
  cwd: text,
  env: textsByName,
  inheritEnv: flag,
  allowClientRoots: flag,
};

export const REMOTE: Shape<UrlOptions> = {
  ...POOL,
  headers: textsByName,
  headersFile: text,
  headersCommand: either(text, texts),
  tls: object,
  allowHttp: flag,
  oauth: either(object, ['false', (value) => value === false]),
};

export const HANDLER: Shape<HandlerOptions> = { name: text, version: text, instructions: text, capabilities: object };

export const OUTLET: Shape<OutletOptions> = {
  middleware: listOf('an array of functions', callback),
  modernOnly: flag,
  maxMessage: size,
  timeout: duration,
  maxTime: duration,
  drain: duration,
  log,
  trace: callback,
  taskAfter: duration,
  taskTtl: duration,
  store: text,
  storeSize: size,
  replicaSecret: text,
};

export const STDIO: Shape<ServeStdioOptions> = {
  ...OUTLET,
  input: withMethods('a Node.js Readable', 'on', 'pause'),
  output: withMethods('a Node.js Writable', 'on', 'write'),
  signal,
};

export const HTTP: Shape<HttpOptions> = {
  ...OUTLET,
  allowOrigins: texts,
  allowHosts: texts,
  allowAnonymous: flag,
  keepAlive: duration,
  sessionIdle: duration,
  maxSessions: number,
  maxBuffered: size,
  publicUrl: text,
  token: text,
  tokens: listOf('an array of { name, token }', object),
  verify: callback,
  scopes: object,
  callerEnv: object,
  stateSecret: text,
  issuer: text,
  audiences: texts,
  algorithms: texts,
  introspection: object,
  issuerCa: either(text, ['a Buffer', Buffer.isBuffer]),
};

export const LISTENING: Shape<ServeHttpOptions> = { ...HTTP, port: number, host: text, tls: object, signal };
