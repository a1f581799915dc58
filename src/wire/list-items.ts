/** The shape of a list's items. The official clients refuse a whole list for one item that is malformed. */
import { Json } from '../json/json.js';

type Types = ReadonlyMap<string, Json['type']>;

const REQUIRED: Readonly<Record<string, readonly string[]>> = {
  tools: ['name', 'inputSchema'],
  prompts: ['name'],
  resources: ['name', 'uri'],
  resourceTemplates: ['name', 'uriTemplate'],
};
const ITEM: Types = new Map([
  ...['name', 'title', 'description', 'uri', 'uriTemplate', 'mimeType'].map((name) => [name, 'string'] as const),
  ...['inputSchema', 'outputSchema', 'annotations', '_meta'].map((name) => [name, 'object'] as const),
  ...['arguments', 'icons'].map((name) => [name, 'array'] as const),
]);
const SCHEMA: Types = new Map([
  ['properties', 'object'],
  ['required', 'array'],
]);

function mistyped(object: Json, types: Types, prefix = ''): string | undefined {
  const wrong = object.members.find(({ name, value }) => (types.get(name) ?? value.type) !== value.type);
  return wrong && `"${prefix}${wrong.name}" must be of type ${types.get(wrong.name)}, not ${wrong.value.type}`;
}

/** What is wrong with an item. `key` is the member of the result that holds the list. */
export function flawOf(key: string, item: Json): string | undefined {
  const missing = REQUIRED[key]?.find((name) => !item.get(name));
  const flaw = missing ? `"${missing}" is missing` : mistyped(item, ITEM);
  const schema = item.get('inputSchema');
  if (flaw || !schema) return flaw;
  if (schema.get('type')?.string !== 'object') return '"inputSchema.type" must be "object"';
  return mistyped(schema, SCHEMA, 'inputSchema.');
}

/** An item less the members that are null where they should be absent, as some languages write them. */
export function withoutNulls(item: Json): Json {
  const less = (object: Json, types: Types): Json =>
    Json.fromMembers(object.members.filter(({ name, value }) => value.type !== 'null' || !types.has(name)));
  const schema = item.get('inputSchema');
  return less(schema?.type === 'object' ? item.with('inputSchema', less(schema, SCHEMA)) : item, ITEM);
}
