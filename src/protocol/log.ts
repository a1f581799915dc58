export type LogFields = Readonly<Record<string, string | number | boolean | undefined>>;

export const LEVELS = ['debug', 'info', 'warn', 'error'] as const;
export type Level = (typeof LEVELS)[number];

/** The operator's log. Never give it arguments, results, credentials, query strings or pieces of a body. */
export type Log = Record<Level, (message: string, fields?: LogFields) => void>;

/** Text with each control or direction-changing character spelled out, so that a terminal only shows it. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** A log whose every line also carries `fields`. */
export function withFields(log: Log, fields: LogFields): Log {
  return byLevel((level) => (message, more) => log[level](message, { ...fields, ...more }));
}

export function byLevel(make: (level: Level) => Log[Level]): Log {
  return { debug: make('debug'), info: make('info'), warn: make('warn'), error: make('error') };
}
