import type { Command } from 'commander';
import type { CommandOptions } from '../api/from-command.js';
import { fromUrl, type UrlOptions } from '../api/from-url.js';
import type { ServeHttpOptions } from '../api/serve-http.js';
import { stderrLog } from '../api/stderr-log.js';
import { UsageError } from '../protocol/errors.js';
import type { Log } from '../protocol/log.js';
import type { Middleware, Source } from '../protocol/service.js';

/** The library calls that a command line stands for. */
export interface Plan {
  /** A URL, a command with its arguments, or nothing. */
  readonly words: readonly string[];
  /** For `fromUrl` or `fromCommand`. */
  readonly target: CommandOptions & UrlOptions;
  /** For `serveHttp` or `serveStdio`. */
  readonly outlet: ServeHttpOptions & { log: Log; middleware: Middleware[] };
  /** Set by a feature that names the server in some other way than `words`. */
  source?: Source;
}

/** A group of options. Every command loads its features, so `apply` imports what is heavy only when it is asked for. */
export interface Feature<Flags = never> {
  options(command: Command): void;
  apply(flags: Flags, plan: Plan): void | Promise<void>;
}

/** Gives a command a target and features, which apply in order. */
export function withPlan<Flags>(
  command: Command,
  features: readonly Feature[],
  run: (plan: Plan, flags: Flags) => Promise<void>,
): Command {
  command.argument('[target...]', 'a URL, or -- and a command with its arguments');
  for (const feature of features) feature.options(command);
  return command.action(async (words: string[], flags: Flags) => {
    const plan: Plan = { words, target: {}, outlet: { log: stderrLog(), middleware: [] } };
    for (const feature of features) await feature.apply(flags as never, plan);
    await run(plan, flags);
  });
}

export function isUrl(word: string): boolean {
  return /^[a-z][a-z\d+.-]+:\/\//i.test(word);
}

/** What starts a child is loaded only for a command. */
export async function sourceOf({ source, words, target }: Plan): Promise<Source> {
  const [first, ...rest] = words;
  if (source) return source;
  if (first === undefined) throw new UsageError('Name a server: a URL, --config FILE, or -- and a command');
  if (isUrl(first)) {
    if (rest.length > 0) throw new UsageError('Name one server; nothing can follow a URL but options');
    return fromUrl(first, target);
  }
  if (Object.keys(target.headers ?? {}).length > 0) {
    throw new UsageError('--header is for a URL; a command takes its credentials from the environment');
  }
  return (await import('../api/from-command.js')).fromCommand(first, rest, target);
}
