import { readFileSync } from 'node:fs';
import { UsageError } from '../protocol/errors.js';

/** The text of a file that an option names. Throws UsageError. */
export function readOption(file: string | undefined, option: string): string | undefined {
  try {
    return file === undefined ? undefined : new TextDecoder().decode(readFileSync(file));
  } catch (error) {
    throw new UsageError(`${option}: cannot read ${file} (${(error as NodeJS.ErrnoException).code})`);
  }
}
