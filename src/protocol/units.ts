import { UsageError } from './errors.js';

/** Milliseconds, or text with a unit: `500ms`, `10s`, `5m`, `1h`, `7d`. */
export type Duration = number | string;

/** Bytes, or text with a unit: `512B`, `100kB`, `64MiB`, `1GB`. */
export type Size = number | string;

const DURATIONS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const SIZES = { b: 1, kb: 1e3, mb: 1e6, gb: 1e9, kib: 2 ** 10, mib: 2 ** 20, gib: 2 ** 30 };

function measure(value: number | string, units: Record<string, number>, name: string, example: string): number {
  const [, digits, unit = ''] = /^(\d+(?:\.\d+)?) ?([a-z]+)$/.exec(String(value).trim().toLowerCase()) ?? [];
  const amount = typeof value === 'number' ? value : Number(digits) * (units[unit] ?? Number.NaN);
  if (amount > 0 && Number.isFinite(amount)) return Math.ceil(amount);
  throw new UsageError(`${name} must be above zero and carry a unit, such as ${example}; got "${value}"`);
}

/** Throws a UsageError that names the option. */
export function milliseconds(value: Duration, name: string): number {
  return measure(value, DURATIONS, name, '500ms, 10s, 5m or 1h');
}

/** Throws a UsageError that names the option. */
export function byteCount(value: Size, name: string): number {
  return measure(value, SIZES, name, '512KiB or 64MiB');
}

/** Throws a UsageError that names the option. */
export function wholeCount(value: number, name: string): number {
  if (Number.isInteger(value) && value > 0) return value;
  throw new UsageError(`${name} takes a whole number above zero`);
}

/** 0 stands for a free one. Throws a UsageError that names the option. */
export function checkPort(value: number, name: string): void {
  if (!Number.isInteger(value) || value < 0 || value > 65_535)
    throw new UsageError(`${name} takes a number from 0 to 65535`);
}
