import { UsageError } from '../protocol/errors.js';
import { byLevel, LEVELS, type Level, type Log, type LogFields, printable } from '../protocol/log.js';

export interface LogOptions {
  /** The least severe level that is written. Only `silent` hides audit lines. Default: `info`. */
  level?: Level | 'silent' | undefined;
  /** Default: `text` on a terminal, and `json` lines otherwise. */
  format?: 'text' | 'json' | undefined;
}

/** Lines are dropped while this much waits for a reader that has stopped. */
const MAX_BACKLOG = 2 ** 20;

/** A value with spaces could pass for further fields. */
function quoted(value: string): string {
  return /[\s"=]/.test(value) ? JSON.stringify(value) : value;
}

function text(level: Level, message: string, fields: LogFields = {}): string {
  const shown = Object.entries(fields).flatMap(([name, value]) =>
    value === undefined ? [] : ` ${name}=${quoted(String(value))}`,
  );
  return `${new Date().toTimeString().slice(0, 8)} ${level.padEnd(5)} ${message}${shown.join('')}`;
}

function json(level: Level, message: string, fields?: LogFields): string {
  return JSON.stringify({ time: new Date().toISOString(), level, message, ...fields });
}

/** The default log. Whatever a client or a server wrote stays on its line, and reaches a terminal only as text. */
export function stderrLog({ level: least = 'info', format }: LogOptions = {}): Log {
  const threshold = [...LEVELS, 'silent'].indexOf(least);
  if (threshold < 0) throw new UsageError(`The log level must be one of ${LEVELS.join(', ')} or silent`);
  const render = (format ?? (process.stderr.isTTY ? 'text' : 'json')) === 'text' ? text : json;
  const write = (line: string): boolean => process.stderr.write(`${printable(line)}\n`);
  let dropped = 0;
  return byLevel((level) => (message, fields) => {
    // Audit lines are asked for by a switch of their own, which a quieter log must not undo.
    if (least === 'silent' || (LEVELS.indexOf(level) < threshold && message !== 'audit')) return;
    if (process.stderr.writableLength > MAX_BACKLOG) {
      dropped++;
      return;
    }
    if (dropped > 0) write(render('warn', 'Log lines were dropped, because stderr was not read', { dropped }));
    dropped = 0;
    write(render(level, message, fields));
  });
}
