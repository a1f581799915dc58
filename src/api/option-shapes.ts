/** The options of each source and outlet, for checks at run time. */
import { isObject } from '../json/is-object.js';
import { LEVELS } from '../protocol/log.js';
import type { Kind, Shape } from './check-options.js';
import type { CommandOptions } from './from-command.js';
import type { HandlerOptions } from './from-handler.js';
import type { UrlOptions } from './from-url.js';
import type { HttpOptions } from './http-outlet.js';
import type { OutletOptions } from './outlet.js';
import type { PoolOptions } from './pool-options.js';
import type { ServeHttpOptions } from './serve-http.js';
import type { ServeStdioOptions } from './serve-stdio.js';

const typed = (words: string, ...types: string[]): Kind => [words, (value) => types.includes(typeof value)];
const listOf = (words: string, [, test]: Kind): Kind => [words, (value) => Array.isArray(value) && value.every(test)];
const either = (one: Kind, other: Kind): Kind => [
  `${one[0]} or ${other[0]}`,
  (value) => one[1](value) || other[1](value),
];
const withMethods = (words: string, ...names: readonly string[]): Kind => [
  words,
  (value) => isObject(value) && names.every((name) => typeof value[name] === 'function'),
];

const flag = typed('true or false', 'boolean');
const text = typed('a string', 'string');
const number = typed('a number', 'number');
const callback = typed('a function', 'function');
const duration = typed("milliseconds, or text such as '10s'", 'number', 'string');
const size = typed("bytes, or text such as '64MiB'", 'number', 'string');
const object: Kind = ['an object', isObject];
const texts = listOf('an array of strings', text);
const signal = withMethods('an AbortSignal', 'addEventListener');
const textsByName: Kind = [
  'a plain object of strings',
  (value) => isObject(value) && !(Symbol.iterator in value) && Object.values(value).every(text[1]),
];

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
  log: withMethods(`an object with the methods ${LEVELS.join(', ')}`, ...LEVELS),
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
