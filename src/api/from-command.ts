import { Bridge } from '../eras/bridge.js';
import { commandConnector, type ProcessOptions } from '../outbound/stdio.js';
import { UsageError } from '../protocol/errors.js';
import type { Source } from '../protocol/service.js';
import { bridgeOptions, type PoolOptions } from './pool-options.js';

export interface CommandOptions extends ProcessOptions, PoolOptions {
  /** Lets HTTP clients give roots to the child. They replace the folders that server-filesystem was started with. */
  allowClientRoots?: boolean | undefined;
}

/** A server of either era that speaks on stdio. It is started as it is named, with no shell. */
export function fromCommand(command: string, args: readonly string[] = [], options: CommandOptions = {}): Source {
  if (
    typeof command !== 'string' ||
    command === '' ||
    !Array.isArray(args) ||
    args.some((arg) => typeof arg !== 'string')
  ) {
    throw new UsageError("fromCommand takes a program and an array of arguments, such as ('npx', ['-y', 'server'])");
  }
  const settings = { ...bridgeOptions(options), allowClientRoots: options.allowClientRoots };
  return { open: (context) => new Bridge(commandConnector(command, args, options, context), context, settings) };
}
