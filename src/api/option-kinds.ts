/** What an option's value can be. */
import { isObject } from '../json/is-object.js';
import { LEVELS } from '../protocol/log.js';
import type { Kind } from './check-options.js';

const typed = (words: string, ...types: string[]): Kind => [words, (value) => types.includes(typeof value)];
export const listOf = (words: string, [, test]: Kind): Kind => [
  words,
  (value) => Array.isArray(value) && value.every(test),
];
export const either = (one: Kind, other: Kind): Kind => [
  `${one[0]} or ${other[0]}`,
  (value) => one[1](value) || other[1](value),
];
export const withMethods = (words: string, ...names: readonly string[]): Kind => [
  words,
  (value) => isObject(value) && names.every((name) => typeof value[name] === 'function'),
];

export const flag = typed('true or false', 'boolean');
export const text = typed('a string', 'string');
export const number = typed('a number', 'number');
export const callback = typed('a function', 'function');
export const duration = typed("milliseconds, or text such as '10s'", 'number', 'string');
export const size = typed("bytes, or text such as '64MiB'", 'number', 'string');
export const object: Kind = ['an object', isObject];
export const texts = listOf('an array of strings', text);
export const signal = withMethods('an AbortSignal', 'addEventListener');
export const textsByName: Kind = [
  'a plain object of strings',
  (value) => isObject(value) && !(Symbol.iterator in value) && Object.values(value).every(text[1]),
];

export const list: Kind = ['an array', Array.isArray];
export const log = withMethods(`an object with the methods ${LEVELS.join(', ')}`, ...LEVELS);
