import type { Command } from 'commander';
import { UsageError } from '../protocol/errors.js';
import { ENV_PREFIX } from '../protocol/variables.js';

/** Sets each option that the command line did not from `MCP_FERRY_<NAME>`. A repeatable one takes a list. */
export function applyEnvironment(command: Command): void {
  for (const option of command.options) {
    const variable = ENV_PREFIX + option.name().toUpperCase().replaceAll('-', '_');
    const key = option.attributeName();
    const text = process.env[variable]?.trim();
    if (!text || command.getOptionValueSource(key) === 'cli') continue;
    if (option.required || option.optional) {
      // A header's value may hold commas, so headers are one a line.
      const parts = option.parseArg === collect ? text.split(key === 'header' ? /\r?\n/ : /[,\n]/) : [text];
      const parse = option.parseArg ?? ((value: string): unknown => value);
      if (option.argChoices && !option.argChoices.includes(text)) {
        throw new UsageError(`${variable} must be one of ${option.argChoices.join(', ')}`);
      }
      const value = parts.reduce<unknown>((earlier, part) => parse(part.trim(), earlier), undefined);
      command.setOptionValueWithSource(key, value, 'env');
    } else if (/^(?:1|true|yes|on)$/i.test(text)) command.setOptionValueWithSource(key, !option.negate, 'env');
    else if (!/^(?:0|false|no|off)$/i.test(text)) throw new UsageError(`${variable} must be true or false`);
  }
}

/** Parses a repeatable option. */
export function collect(value: string, earlier: string[] | undefined): string[] {
  return [...(earlier ?? []), value];
}

/** Parses a whole number. The library says what is wrong with anything else. */
export function whole(value: string): number {
  return /^\d+$/.test(value) ? Number(value) : Number.NaN;
}
