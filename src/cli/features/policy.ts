import { collect, whole } from '../environment.js';
import type { Feature } from '../plan.js';
import { middlewareOf, type SettingFlags } from '../settings.js';

/** It also applies the flags for the audit log and metrics. With a config file, the gateway does all of that. */
export const policy: Feature<SettingFlags & { config?: string; store?: string }> = {
  options(command) {
    command
      .optionsGroup('Policy (repeatable; * matches any text):')
      .option('--allow-tool <glob>', 'offer only these tools', collect)
      .option('--deny-tool <glob>', 'hide and refuse these tools', collect)
      .option('--allow-prompt <glob>', 'offer only these prompts', collect)
      .option('--deny-prompt <glob>', 'hide and refuse these prompts', collect)
      .option('--allow-resource <glob>', 'offer only these resources, by URI', collect)
      .option('--deny-resource <glob>', 'hide and refuse these resources, by URI', collect)
      .option('--deny-method <glob>', 'refuse these methods', collect)
      .optionsGroup('Limits:')
      .option('--rate-limit <rate>', 'for each principal: 100/s, or GLOB=5/m for each such tool; repeatable', collect)
      .option('--max-calls <count>', 'the most requests in flight; more get 503 (default on HTTP: 20000)', whole)
      .option('--max-calls-per-principal <count>', 'the same for one principal; more get 429', whole)
      .option(
        '--max-streams <count>',
        'the most open subscriptions/listen streams; more get 503 (default on HTTP: 40000)',
        whole,
      )
      .option('--max-streams-per-principal <count>', 'the same for one principal; more get 429', whole)
      .option('--max-lag <duration>', 'refuse new requests with 503 while the event loop runs this late')
      .optionsGroup('Cache:')
      .option('--cache', 'reuse lists and resources for as long as the server allows')
      .option('--cache-size <size>', 'turns the cache on, with this bound (default: 64MiB)')
      .option('--cache-max-ttl <duration>', 'turns the cache on, and keeps no result for longer (default: 5m)');
  },
  async apply(flags, { outlet }) {
    if (flags.config === undefined) outlet.middleware.push(...(await middlewareOf(flags, flags.store)));
  },
};
