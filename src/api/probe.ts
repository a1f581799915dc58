import { parseAddress } from '../outbound/address.js';
import { childEnvironment } from '../outbound/environment.js';
import { Examination, type Settings } from '../probe/examination.js';
import { probeUrl } from '../probe/http.js';
import type { ProbeReport } from '../probe/report.js';
import { probeCommand } from '../probe/stdio.js';
import { Cancel, LONGEST_DELAY } from '../protocol/cancel.js';
import { UsageError } from '../protocol/errors.js';
import type { Log } from '../protocol/log.js';
import { byteCount, type Duration, milliseconds } from '../protocol/units.js';
import type { CommandOptions } from './from-command.js';
import { credentialsFor, fromUrl, type UrlOptions } from './from-url.js';
import { stderrLog } from './stderr-log.js';

/** A server as `fromUrl` or `fromCommand` would be given it. */
export type ProbeTarget =
  ({ url: string | URL } & UrlOptions) | ({ command: string; args?: readonly string[] | undefined } & CommandOptions);

export interface ProbeOptions {
  /** The longest wait for one answer. Default: `60s`, since a first start under `npx` is slow. */
  timeout?: Duration | undefined;
  /** For a URL: holds a stream open for this long, to see whether it survives. */
  quietStream?: Duration | undefined;
  /** Told of each step as it begins. */
  onStep?: ((step: string) => void) | undefined;
  /** Stops the probe, which then rejects. */
  signal?: AbortSignal | undefined;
  /** Gets the server's stderr. Default: none. */
  log?: Log | undefined;
}

function settingsOf(options: ProbeOptions, cancel: Cancel): Settings {
  const { timeout = '60s', quietStream, onStep = () => {}, log = stderrLog({ level: 'silent' }) } = options;
  const wait = (value: Duration, name: string): number => Math.min(LONGEST_DELAY, milliseconds(value, name));
  const maxMessage = byteCount('64MiB', 'The largest message');
  return {
    context: { log, maxMessage, local: true, instance: 'probe', trace: undefined, gates: [] },
    timeout: wait(timeout, '--timeout'),
    quietStream: quietStream === undefined ? undefined : wait(quietStream, '--quiet-stream'),
    cancel,
    onStep,
  };
}

/** Throws UsageError. */
export function checkProbeOptions(options: ProbeOptions): void {
  settingsOf(options, new Cancel());
}

async function examine(target: ProbeTarget, settings: Settings): Promise<ProbeReport> {
  if ('url' in target) {
    // It starts nothing, and refuses wrong options.
    fromUrl(target.url, target);
    const address = parseAddress(target.url, target.headers ?? {}, target.allowHttp ?? false);
    const { url, socketPath } = address;
    const exam = new Examination((socketPath ? `unix://${socketPath}#` : url.origin) + url.pathname, settings);
    const credentials = credentialsFor(address, target, settings.context.log);
    await probeUrl(exam, { address, tls: target.tls, credentials });
    return exam.finish();
  }
  const { command, args = [], cwd, env = {}, inheritEnv = true } = target;
  if (!command) throw new UsageError('probe takes a URL, { url } or { command, args }');
  const exam = new Examination(command, settings);
  await probeCommand(exam, { command, args, cwd, env: childEnvironment(inheritEnv, env) });
  return exam.finish();
}

/**
 * Asks a server what it speaks, and checks it against the specification. It never calls a tool. A broken or absent
 * server gives a report with a fault; only wrong options and `signal` make it reject.
 */
export async function probe(target: ProbeTarget | string | URL, options: ProbeOptions = {}): Promise<ProbeReport> {
  const { signal } = options;
  const cancel = new Cancel();
  const stop = (): void => cancel.fire('The probe was stopped');
  signal?.throwIfAborted();
  signal?.addEventListener('abort', stop);
  try {
    const named = typeof target === 'string' || target instanceof URL ? { url: target } : target;
    return await examine(named, settingsOf(options, cancel));
  } finally {
    signal?.removeEventListener('abort', stop);
  }
}
