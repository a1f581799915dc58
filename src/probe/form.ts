/** A form elicitation, as questions on a terminal. */
import { Json } from '../json/json.js';
import { printable } from '../protocol/log.js';

/** The answer to a form. */
export interface FormAnswer {
  action: 'accept' | 'decline' | 'cancel';
  content?: Record<string, unknown> | undefined;
}

export interface Dialogue {
  say(line: string): void;
  /** Undefined at end of input. */
  ask(prompt: string): Promise<string | undefined>;
}

interface Choice {
  readonly value: string;
  readonly title: string;
}

/** A typed value, or what is wrong with the text. */
type Reading = { value: unknown } | string;

const DATE = String.raw`\d{4}-\d\d-\d\d`;
const FORMATS = new Map<string | undefined, (text: string) => boolean>([
  ['email', (text) => /^[^@\s]+@[^@\s]+$/.test(text)],
  ['uri', (text) => URL.canParse(text)],
  ['date', (text) => new RegExp(`^${DATE}$`).test(text) && new Date(text).toJSON()?.startsWith(text) === true],
  [
    'date-time',
    (text) =>
      new RegExp(String.raw`^${DATE}T.+(?:Z|[+-]\d\d:\d\d)$`, 'i').test(text) && !Number.isNaN(Date.parse(text)),
  ],
]);

function choicesOf(field: Json): Choice[] {
  const schema = field.get('items') ?? field;
  const titles = schema.get('enumNames')?.items ?? [];
  const plain = schema.get('enum')?.items.map((value, index) => Json.object({ const: value, title: titles[index] }));
  return (plain ?? (schema.get('oneOf') ?? schema.get('anyOf'))?.items ?? []).map((option) => {
    const value = option.get('const')?.string ?? '';
    return { value, title: option.get('title')?.string ?? value };
  });
}

/** By its value or title before its number, since a value may be a number too. */
function choose(text: string, choices: readonly Choice[]): string | undefined {
  const named = choices.find(({ value, title }) =>
    [value.toLowerCase(), title.toLowerCase()].includes(text.toLowerCase()),
  );
  return (choices.find(({ value }) => value === text) ?? named ?? choices[Number(text) - 1])?.value;
}

function bounded(value: unknown, size: number, field: Json, least: string, most: string, unit = ''): Reading {
  const [min = -Infinity, max = Infinity] = [field.get(least)?.number, field.get(most)?.number];
  if (size < min) return `Give at least ${min}${unit}.`;
  return size > max ? `Give at most ${max}${unit}.` : { value };
}

function read(text: string, field: Json, choices: readonly Choice[]): Reading {
  const type = field.get('type')?.string;
  const word = text.trim();
  if (choices.length > 0) {
    const values = (type === 'array' ? word.split(',') : [word]).map((part) => choose(part.trim(), choices));
    if (values.includes(undefined)) return 'Choose from the list.';
    const unique = [...new Set(values)];
    return type === 'array'
      ? bounded(unique, unique.length, field, 'minItems', 'maxItems', ' choices')
      : { value: values[0] };
  }
  if (type === 'boolean')
    return /^(?:y|yes|true|n|no|false)$/i.test(word) ? { value: /^[yt]/i.test(word) } : 'Answer y or n.';
  if (type === 'number' || type === 'integer') {
    const number = Number(word);
    if (type === 'integer' && !Number.isSafeInteger(number)) return 'Give a whole number.';
    return Number.isFinite(number) ? bounded(number, number, field, 'minimum', 'maximum') : 'Give a number.';
  }
  const format = field.get('format')?.string;
  if (FORMATS.get(format)?.(text) === false) return `That is not a valid ${format}.`;
  return bounded(text, [...text].length, field, 'minLength', 'maxLength', ' characters');
}

/** Undefined at end of input; a `value` of undefined leaves the field out. */
async function askField(
  name: string,
  field: Json,
  required: boolean,
  dialogue: Dialogue,
): Promise<{ value: unknown } | undefined> {
  const choices = choicesOf(field);
  const preset = field.get('default');
  const description = field.get('description')?.string;
  const kind = field.get('format')?.string ?? field.get('type')?.string;
  const hint = kind === 'boolean' ? 'y/n' : kind === 'array' ? 'several, with commas' : kind !== 'string' && kind;
  const hints = [hint, !required && !preset && 'optional'].filter(Boolean).join(', ');
  const prompt = `${field.get('title')?.string ?? name}${hints && ` (${hints})`}${preset ? ` [${preset.value}]` : ''}: `;
  if (description) dialogue.say(`  ${printable(description)}`);
  for (const [index, { title }] of choices.entries()) dialogue.say(`  ${index + 1}) ${printable(title)}`);
  for (;;) {
    const text = await dialogue.ask(printable(prompt));
    if (text === undefined) return undefined;
    if (text.trim() === '' && (preset || !required)) return { value: preset?.value };
    const reading = text.trim() === '' ? 'An answer is required.' : read(text, field, choices);
    if (typeof reading !== 'string') return reading;
    dialogue.say(`  ${printable(reading)}`);
  }
}

/** Asks for each field until its answer fits the schema. */
export async function fillForm(message: string, requestedSchema: unknown, dialogue: Dialogue): Promise<FormAnswer> {
  const schema = Json.of(requestedSchema);
  const required = (schema.get('required')?.items ?? []).map((name) => name.string);
  dialogue.say(`The server asks: ${printable(message)}`);
  for (;;) {
    const answer = (await dialogue.ask('Answer it? (y/n) [y]: '))?.trim();
    if (answer === undefined) return { action: 'cancel' };
    if (/^no?$/i.test(answer)) return { action: 'decline' };
    if (/^(?:y|yes|)$/i.test(answer)) break;
  }
  const content: [string, unknown][] = [];
  for (const { name, value: field } of schema.get('properties')?.members ?? []) {
    const answer = await askField(name, field, required.includes(name), dialogue);
    if (!answer) return { action: 'cancel' };
    if (answer.value !== undefined) content.push([name, answer.value]);
  }
  return { action: 'accept', content: Object.fromEntries(content) };
}
