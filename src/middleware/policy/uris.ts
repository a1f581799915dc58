/** Servers differ in how they read a URI, so a rule is held against each way to read it. */
import { posix } from 'node:path';
import { unescape as percentDecode } from 'node:querystring';
import { anyGlob, type Globs, loose } from '../glob.js';

/** A URI that is longer, or has more readings, was made to confuse. */
const MAX_LENGTH = 8192;
const MAX_READINGS = 32;
const PARTS = /^([a-z][a-z\d+.-]*:)?(\/{0,3})(.*)$/is;
/** Stands for a template's variable: a character for private use, which only `*` matches. */
const VARIABLE = '\ue000';

export interface Readings {
  readonly whole: readonly string[];
  /** Of the URI less its query and fragment. */
  readonly bare: readonly string[];
  /** All of them, as a rule that denies compares them. */
  readonly loose: readonly string[];
  /** For a template: the text before its first variable. */
  readonly head: string | undefined;
}

function pathOf(uri: string): string {
  return uri.split(/[?#]/, 1)[0] as string;
}

function asUrl(uri: string): string {
  if (!URL.canParse(uri)) return uri;
  const url = new URL(uri);
  url.username = '';
  url.password = '';
  if (url.hostname.endsWith('.')) url.hostname = url.hostname.slice(0, -1);
  return url.href;
}

/** As a server reads it that hands whatever follows the scheme to a file system. */
function asPath(uri: string): string {
  const [, scheme = '', slashes = '', rest = ''] = PARTS.exec(uri) ?? [];
  return scheme + slashes + posix.normalize(`/${rest}`).slice(1);
}

function asPathWithQuery(uri: string): string {
  const path = pathOf(uri);
  return asPath(path) + uri.slice(path.length);
}

/** Every result of decoding and resolving, in any order and any number of times. */
function spellings(uri: string): string[] | undefined {
  const found = new Set([uri]);
  let length = 0;
  for (const one of found) {
    length += one.length;
    if (found.size > MAX_READINGS || length > 4 * MAX_LENGTH || one.includes('\0')) return undefined;
    found.add(asUrl(one)).add(percentDecode(one)).add(asPath(one)).add(asPathWithQuery(one));
    found.add(one.replaceAll('\\', '/'));
  }
  return [...found];
}

function withoutEndSlash(uri: string): string {
  return uri.endsWith('/') ? uri.slice(0, -1) : uri;
}

/** Undefined for a URI that no rule can be sure of. */
export function readUri(uri: string, head?: string): Readings | undefined {
  const whole = uri.length > MAX_LENGTH ? undefined : spellings(uri);
  const bare = whole && (pathOf(uri) === uri ? whole : spellings(pathOf(uri)));
  if (!whole || !bare) return undefined;
  const all = [...whole, ...whole.map(pathOf), ...bare].flatMap((one) => [one, withoutEndSlash(one)]);
  return { whole, bare, loose: [...new Set(all)].map(loose), head };
}

/** Reads an RFC 6570 template, with `values` put in for the simple variables that they name. */
export function readTemplate(template: string, values: ReadonlyMap<string, string> = new Map()): Readings | undefined {
  if (template.length > MAX_LENGTH) return undefined;
  const uri = template.replace(/\{([+#./;?&]?)([^{}]*)\}/g, (_match, operator: string, name: string) => {
    const lead = operator === '+' ? '' : operator;
    const value = values.get(name.replace(/\*$/, ''));
    if (value === undefined) return lead === '?' ? '' : lead + VARIABLE;
    return /[;?&]/.test(lead) ? `${lead}${name}=${value}` : lead + value;
  });
  return readUri(uri, uri.includes(VARIABLE) ? uri.slice(0, uri.indexOf(VARIABLE)) : undefined);
}

/** A pattern's spellings, less those in which decoding or resolving has added or removed a `*`. */
function patternSpellings(pattern: string): string[] {
  const stars = pattern.split('*').length;
  return (spellings(pattern) ?? [pattern]).filter((one) => one.split('*').length === stars);
}

/** A URI is denied if any reading matches. A template is denied if all of its URIs are. */
export function deniesUri(patterns: Globs): (readings: Readings) => boolean {
  const matches = anyGlob([patterns].flat().flatMap(patternSpellings).map(loose));
  return (readings) => readings.loose.some(matches);
}

/** A URI is allowed if every reading matches. A template is allowed if some of its URIs may be. */
export function allowsUri(patterns: Globs): (readings: Readings) => boolean {
  const tests = [patterns].flat().map((pattern) => {
    const matches = anyGlob(patternSpellings(pattern));
    const start = pattern.split('*', 1)[0] as string;
    // Otherwise `secret.key?.md` would pass for `*.md`.
    const namesQuery = pathOf(pattern) !== pattern;
    return ({ whole, bare, head }: Readings): boolean => {
      if (head !== undefined) return start.startsWith(head) || (start !== pattern && head.startsWith(start));
      return whole.every(matches) && (namesQuery || bare.every(matches));
    };
  });
  return (readings) => tests.some((test) => test(readings));
}
