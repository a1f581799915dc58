import { unwatchFile, watchFile } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { Controls, type Settings } from '../config/controls.js';
import { type Config, type Entry, type LoadOptions, loadConfig } from '../config/load.js';
import type { Target } from '../config/target.js';
import { Gateway } from '../middleware/gateway/gateway.js';
import type { MemberSpec } from '../middleware/gateway/member.js';
import { describe, Failure, UsageError } from '../protocol/errors.js';
import { type Context, type Middleware, pipe, type Service, type Source, wrap } from '../protocol/service.js';
import { milliseconds } from '../protocol/units.js';
import { patienceOf } from './combine.js';
import { brokenSource, checkInterval, type EntryDefaults, sourceOf, watchable } from './config-sources.js';
import { BEHIND_CONTROLS, type ControlledSource } from './outlet.js';

/** Polling follows an editor's rename and a mounted volume's swap of links, which a watch on the file would miss. */
const POLL = 500;

export interface ConfigOptions extends LoadOptions {
  /** For every entry that does not say otherwise. */
  defaults?: EntryDefaults | undefined;
  /** Leaves out the other entries, if one has this name. */
  only?: string | undefined;
  /** Reloads when the file, or an `envFile`, changes. Default: true. */
  watch?: boolean | undefined;
  /** A `redis://` or `valkey://` URL, through which replicas share the file's rate limits. */
  store?: string | undefined;
  /** Joins the file's own. Both policies and both sets of rates hold; otherwise a key here replaces the file's. */
  settings?: Settings | undefined;
}

export interface ConfigSource extends Source {
  /** Reads the file again. If it is bad, this logs why and rejects, and the old config goes on serving. */
  reload(): Promise<void>;
}

/** An entry's source, or why it has none. */
type Built = { readonly source: Source; readonly target: Target } | { readonly error: string; readonly brief: string };

function build(entry: Entry, { files }: Config, defaults: EntryDefaults = {}): Built {
  if ('error' in entry) return entry;
  try {
    return { source: sourceOf(entry.target, defaults, files), target: entry.target };
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
    const { message, brief } = entry.fault(error.message);
    return { error: message, brief };
  }
}

/** One outlet's gateway, kept in line with the file. */
class Configured {
  readonly service: Service;
  private readonly gateway: Gateway;
  private readonly controls: Controls;
  /** What each server was made from: its target, or why it is broken. */
  private running = new Map<string, Target | string>();
  private config: Config | undefined = undefined;
  private watched: readonly string[] = [];
  private queue: Promise<unknown> = Promise.resolve();
  private closed = false;

  constructor(
    private readonly read: () => Config,
    first: Config,
    private readonly options: ConfigOptions,
    private readonly context: Context,
    layers: readonly Middleware[],
  ) {
    const idle = options.defaults?.childIdle;
    this.gateway = new Gateway(context, idle === undefined ? idle : milliseconds(idle, '--child-idle'));
    this.controls = new Controls(options.store, options.settings);
    const inner = pipe({ open: () => this.gateway }, this.controls.outer, ...layers).open(context);
    let applying: Promise<void> | undefined;
    const applied = (): Promise<void> => {
      applying ??= this.inTurn(() => this.apply(first));
      return applying;
    };
    this.service = wrap(inner, {
      // No request gets through before the file's policy is in force.
      request: (request, call) =>
        this.config ? inner.request(request, call) : applied().then(() => inner.request(request, call)),
      notify: (notification, call) => {
        if (this.config) inner.notify(notification, call);
        else
          applied().then(
            () => inner.notify(notification, call),
            () => {},
          );
      },
      hasServer: (name) => (this.config ? inner.hasServer(name) : first.entries.some((entry) => entry.name === name)),
      start: async () => {
        await applied();
        if (!this.closed) await inner.start();
      },
      close: async () => {
        this.closed = true;
        this.watch([]);
        await this.queue;
        await inner.close();
      },
    });
  }

  reload(): Promise<void> {
    return this.inTurn(async () => {
      try {
        if (this.config) await this.apply(this.read());
      } catch (error) {
        this.context.log.error(`The config was not reloaded, and the old one goes on serving: ${describe(error)}`);
        throw error;
      }
    });
  }

  private inTurn(work: () => Promise<void>): Promise<void> {
    const done = this.queue.then(work);
    this.queue = done.catch(() => {});
    return done;
  }

  private async apply(config: Config): Promise<void> {
    if (this.closed) throw new Failure('unavailable', 'The server is shutting down');
    const { log, local } = this.context;
    const before = this.config;
    const specs = new Map<string, MemberSpec | undefined>();
    const running = new Map<string, Target | string>();
    for (const entry of config.entries) {
      const { name } = entry;
      const built = build(entry, config, this.options.defaults);
      const old = this.running.get(name);
      const kept = 'error' in built && typeof old === 'object';
      if ('error' in built)
        log.error(kept ? `${built.error}; its old entry goes on serving` : built.error, { server: name });
      const now = kept ? old : 'error' in built ? built.brief : built.target;
      running.set(name, now);
      const middleware = this.controls.server(name);
      if (isDeepStrictEqual(now, old)) specs.set(name, undefined);
      else if ('error' in built) specs.set(name, { source: brokenSource(built.brief), middleware });
      else specs.set(name, { source: built.source, middleware, interval: checkInterval(built.target, local) });
    }
    await this.controls.update(config.settings);
    for (const warning of config.warnings) log.warn(warning);
    const changed = this.gateway.update(specs, patienceOf(config.settings));
    this.running = running;
    this.config = config;
    if (this.options.watch !== false && !this.closed) {
      this.watch(watchable(config, this.options.defaults));
      if (this.watched.length === 0)
        log.warn('A sandbox may write where the config is, so changes to it are not followed');
    }
    if (!before) return;
    if (!isDeepStrictEqual(before.settings.policy, config.settings.policy)) this.gateway.changed();
    log.info('Reloaded the config', { changed: changed.join(',') || undefined });
  }

  private readonly onChange = (now: { ino: number }, before: { ino: number }): void => {
    // Node calls once for a file that was missing from the start.
    if (now.ino !== 0 || before.ino !== 0) this.reload().catch(() => {});
  };

  private watch(files: readonly string[]): void {
    for (const file of this.watched) if (!files.includes(file)) unwatchFile(file, this.onChange);
    for (const file of files)
      if (!this.watched.includes(file)) watchFile(file, { interval: POLL, persistent: false }, this.onChange);
    this.watched = files;
  }
}

/**
 * The servers of a host's config file or a registry's `server.json`, merged as by `merge`, under the file's `"ferry"`
 * settings. Throws a UsageError, with the file, line and key, if the file is bad or no entry in it can work.
 */
export function fromConfig(file: string, options: ConfigOptions = {}): ConfigSource {
  const read = (): Config => {
    const config = loadConfig(file, options);
    const entries = config.entries.filter(({ name }) => name === options.only);
    return entries.length > 0 ? { ...config, entries } : config;
  };
  let latest = read();
  const errors = latest.entries
    .map((entry) => build(entry, latest, options.defaults))
    .flatMap((built) => ('error' in built ? built.error : []));
  if (errors.length === latest.entries.length)
    throw new UsageError(errors.join('; ') || `${file} has no server that is enabled`);
  const opened = new Set<Configured>();
  const reread = (): Config => {
    latest = read();
    return latest;
  };
  const around = (layers: readonly Middleware[]): Source => ({
    open(context) {
      const configured = new Configured(reread, latest, options, context, layers);
      opened.add(configured);
      return wrap(configured.service, {
        close() {
          opened.delete(configured);
          return configured.service.close();
        },
      });
    },
  });
  const source: ConfigSource & ControlledSource = {
    ...around([]),
    [BEHIND_CONTROLS]: around,
    async reload() {
      if (opened.size === 0) reread();
      await Promise.all([...opened].map((configured) => configured.reload()));
    },
  };
  return source;
}
