/** What an entry of a config file stands for, with every variable expanded. Plain data, so that a reload can compare. */
import type { SandboxOptions } from './sandbox.js';
import type { ServerEntry } from './schema.js';

/** An entry's own values for options of `fromCommand` and `fromUrl`. */
export type TargetOptions = Pick<
  ServerEntry,
  'isolate' | 'allowClientRoots' | 'maxChildren' | 'childIdle' | 'spare' | 'allowHttp'
>;

export interface CommandTarget {
  readonly kind: 'command';
  readonly command: string;
  readonly args: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  readonly cwd: string | undefined;
  readonly callerEnv?: readonly string[] | undefined;
  readonly sandbox?: SandboxOptions | undefined;
  readonly options: TargetOptions;
}

export interface UrlTarget {
  readonly kind: 'url';
  readonly url: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly headersHelper?: string | undefined;
  readonly oauth?: ServerEntry['oauth'];
  readonly healthInterval?: string | undefined;
  readonly options: TargetOptions;
}

export interface BalanceTarget {
  readonly kind: 'balance';
  readonly to: readonly UrlTarget[];
}

export interface RouteTarget {
  readonly kind: 'route';
  readonly param: string;
  readonly argument: string | undefined;
  readonly default: string | undefined;
  readonly to: Readonly<Record<string, Target>>;
}

export type Target = CommandTarget | UrlTarget | BalanceTarget | RouteTarget;

/** Each command and URL of a target, labelled as `name/eu` or `name/2`. */
export function leavesOf(label: string, target: Target): [label: string, leaf: CommandTarget | UrlTarget][] {
  if (target.kind === 'balance') return target.to.map((leaf, index) => [`${label}/${index + 1}`, leaf]);
  if (target.kind !== 'route') return [[label, target]];
  return Object.entries(target.to).flatMap(([value, to]) => leavesOf(`${label}/${value}`, to));
}
