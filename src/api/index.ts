export { Failure, UsageError } from '../protocol/errors.js';
export type { Log } from '../protocol/log.js';
export {
  type Call,
  type Middleware,
  type Principal,
  pipe,
  type Service,
  type Source,
  wrap,
} from '../protocol/service.js';
export * from './exports/auth.js';
export * from './exports/diagnosis.js';
export * from './exports/gateway.js';
export * from './exports/middleware.js';
export * from './exports/tasks.js';
export { type CommandOptions, fromCommand } from './from-command.js';
export { fromUrl, type UrlOptions } from './from-url.js';
export { type HttpServer, type ServeHttpOptions, serveHttp } from './serve-http.js';
export { type ServeStdioOptions, type StdioServer, serveStdio } from './serve-stdio.js';
export { stderrLog } from './stderr-log.js';
