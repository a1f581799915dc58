/** What every outlet does first: open the source behind its middleware, under the limits. */

import { constants } from 'node:buffer';
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Dispatcher } from '../inbound/dispatcher.js';
import { silenceTimeout } from '../middleware/timeout.js';
import { UsageError } from '../protocol/errors.js';
import type { Exchange } from '../protocol/exchange.js';
import type { Log } from '../protocol/log.js';
import { type Context, type Middleware, pipe, type Source, type Trace } from '../protocol/service.js';
import { byteCount, type Duration, milliseconds, type Size } from '../protocol/units.js';
import { type Durability, durability, type TaskOptions } from './durability.js';
import { stderrLog } from './stderr-log.js';

/** The options of every outlet. */
export interface OutletOptions extends TaskOptions {
  /** Wraps the source. The first sees a request first. */
  middleware?: readonly Middleware[] | undefined;
  /** Serves revision 2026-07-28 alone. */
  modernOnly?: boolean | undefined;
  /** The largest message, in either direction. Default: `64MiB`. */
  maxMessage?: Size | undefined;
  /** The longest silence from the server during a call. Progress resets it. Default: none. */
  timeout?: Duration | undefined;
  /** A call's whole time. Subscriptions and tasks are exempt. Default: `1h`. */
  maxTime?: Duration | undefined;
  /** How long `close()` lets calls in flight finish. Default: `10s`. */
  drain?: Duration | undefined;
  /** Default: `stderrLog()`. */
  log?: Log | undefined;
  /** Sees each message that crosses a wire. */
  trace?: Trace | undefined;
}

export const BEHIND_CONTROLS = Symbol('behind controls');

/** A source with policy, limits and monitoring of its own, which must see what an outlet's inner layers answer. */
export interface ControlledSource extends Source {
  /** The same source, with `layers` between those controls and its servers. */
  [BEHIND_CONTROLS]?(layers: readonly Middleware[]): Source;
}

/** Something that was started. */
export interface Closable extends AsyncDisposable {
  /** Lets calls in flight finish, then frees everything. It may be called again. */
  close(): Promise<void>;
}

export function closable(close: () => Promise<void>): Closable {
  let closing: Promise<void> | undefined;
  const once = (): Promise<void> => {
    closing ??= close();
    return closing;
  };
  return { close: once, [Symbol.asyncDispose]: once };
}

export interface Outlet {
  readonly dispatcher: Dispatcher;
  /** Lets calls in flight finish, for the allowed time. */
  drain(): Promise<void>;
  /** Names what serves the HTTP requests that other replicas forward. */
  serveForwarded(handle: (exchange: Exchange) => void): void;
}

/** Starts nothing. Throws UsageError. */
export function openOutlet(source: Source, options: OutletOptions, local: boolean): Outlet {
  const maxMessage = byteCount(options.maxMessage ?? '64MiB', '--max-message');
  // A message is held as one string, with room to be rewritten.
  if (maxMessage > constants.MAX_STRING_LENGTH * 0.75) throw new UsageError('--max-message can be at most 380MiB');
  const maxTime = milliseconds(options.maxTime ?? '1h', '--max-time');
  const drain = milliseconds(options.drain ?? '10s', '--drain');
  const timeout = options.timeout === undefined ? [] : [silenceTimeout(milliseconds(options.timeout, '--timeout'))];
  const log = options.log ?? stderrLog();
  const context: Context = {
    log,
    maxMessage,
    local,
    instance: randomUUID().slice(-12),
    trace: options.trace,
    gates: [],
  };
  const durable = durability(options, context);
  const inner = [...durable.inner, ...timeout];
  const served = (source as ControlledSource)[BEHIND_CONTROLS]?.(inner) ?? pipe(source, ...inner);
  const service = pipe(served, ...durable.outer, ...(options.middleware ?? [])).open(context);
  const dispatcher = new Dispatcher(service, context, maxTime);
  const forwarded = durable.replicas?.destinations;
  if (forwarded) forwarded.call = dispatcher.send.bind(dispatcher);
  return {
    dispatcher,
    drain: () => finishCalls(dispatcher, durable, drain),
    serveForwarded(handle) {
      if (forwarded) forwarded.http = handle;
    },
  };
}

/** Tasks and parked calls get the same time as open requests. What comes for them meanwhile is served too. */
async function finishCalls(dispatcher: Dispatcher, durable: Durability, ms: number): Promise<void> {
  const deadline = performance.now() + ms;
  await dispatcher.drain(ms);
  while (durable.busy() && performance.now() < deadline) await sleep(20);
  await durable.retire();
  await dispatcher.drain(Math.max(0, deadline - performance.now()));
}
