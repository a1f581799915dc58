export type { AuthInfo } from '../embedded/auth-info.js';
export type { Notifier } from '../embedded/changes.js';
export {
  type Handler,
  type HandlerContext,
  type HandlerRequest,
  type HandlerResult,
  RpcError,
} from '../embedded/handler.js';
export type { EmbeddedSource } from '../embedded/source.js';
export { Json } from '../json/json.js';
export { Failure, UsageError } from '../protocol/errors.js';
export type { Log } from '../protocol/log.js';
export {
  errorResponse,
  type Notification as RpcNotification,
  type Request as RpcRequest,
  type Response as RpcResponse,
  resultResponse,
  withParams,
  withResult,
} from '../protocol/message.js';
export {
  type Call,
  type Context,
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
export type { FetchHandler, RequestDetails } from './fetch-handler.js';
export type { CommandOptions } from './from-command.js';
export type { HandlerOptions } from './from-handler.js';
export type { UrlOptions } from './from-url.js';
export type { HttpOptions } from './http-outlet.js';
export type { NodeHandler } from './node-handler.js';
export type { Closable, OutletOptions } from './outlet.js';
export type { PoolOptions } from './pool-options.js';
export type { HttpServer, ServeHttpOptions } from './serve-http.js';
export type { ServeStdioOptions, StdioServer } from './serve-stdio.js';
export * from './sources-and-outlets.js';
export { stderrLog } from './stderr-log.js';
