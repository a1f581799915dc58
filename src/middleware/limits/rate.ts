import { UsageError } from '../../protocol/errors.js';
import type { Globs } from '../glob.js';

/** A rate for each principal. With `server`, `tool` or `perTool`, it counts calls of tools alone. */
export interface RateRule {
  /** Such as `100/s`, `5/m`, `1000/h`, `10000/d` or `20/10s`. */
  rate: string;
  /** The principals that it is for. Default: all. */
  principal?: Globs | undefined;
  server?: Globs | undefined;
  tool?: Globs | undefined;
  /** Gives each tool a count of its own. */
  perTool?: boolean | undefined;
}

export const RATE = /^\s*([1-9]\d{0,11})\s*\/\s*([1-9]\d{0,5})?\s*([sSmMhHdD])\s*$/;
export const RATE_FORM = 'a count and a period of up to 7 days, such as 100/s, 5/m, 1000/h or 20/10s';

const SECONDS: Readonly<Record<string, number>> = { s: 1, m: 60, h: 3600, d: 86_400 };
/** Each count is ended by a timer, and a timer cannot wait for a month. */
const LONGEST = 7 * 86_400;

/** `points` requests in `duration` seconds. Throws UsageError. */
export function parseRate(text: string): { points: number; duration: number } {
  const [, count, periods = '1', unit = ''] = RATE.exec(text) ?? [];
  const duration = Number(periods) * (SECONDS[unit.toLowerCase()] ?? Number.NaN);
  if (duration <= LONGEST) return { points: Number(count), duration };
  throw new UsageError(`A rate is ${RATE_FORM}; got "${text}"`);
}
