/** What the specification says about each method, where a relay has to know. */

export const LISTEN = 'subscriptions/listen';
export const ACKNOWLEDGED = 'notifications/subscriptions/acknowledged';
export const INITIALIZED = 'notifications/initialized';
export const CANCELLED = 'notifications/cancelled';
export const PROGRESS = 'notifications/progress';
export const LOG = 'notifications/message';
export const RESOURCE_UPDATED = 'notifications/resources/updated';

export const TASKS_EXTENSION = 'io.modelcontextprotocol/tasks';

/** Each list that can change: its capability, its flag in a `listen` filter, and its notification. */
export const LISTS = (['tools', 'prompts', 'resources'] as const).map((name) => ({
  name,
  method: `${name}/list`,
  flag: `${name}ListChanged`,
  changed: `notifications/${name}/list_changed`,
}));

const CATALOGS = ['server/discover', ...LISTS.map((list) => list.method), 'resources/templates/list'];

/** Their modern results carry `ttlMs` and `cacheScope`. */
export const CACHEABLE: readonly string[] = [...CATALOGS, 'resources/read'];

/** Safe to send again, even if the first try may have run. */
export const READ_ONLY: readonly string[] = [...CATALOGS, 'ping', 'tasks/get'];

/** May be answered with `input_required`. */
export const MAY_ASK: readonly string[] = ['tools/call', 'prompts/get', 'resources/read'];

/** Legacy methods that 2026-07-28 removed. */
export const REMOVED: readonly string[] = [
  'initialize',
  'ping',
  'logging/setLevel',
  'resources/subscribe',
  'resources/unsubscribe',
];

/** Each kind of ask, and the client capability that it needs. */
export const ASKS: ReadonlyMap<string, string> = new Map([
  ['elicitation/create', 'elicitation'],
  ['sampling/createMessage', 'sampling'],
  ['roots/list', 'roots'],
]);

/** The member of `params` that names what a method acts on, and that `Mcp-Name` mirrors. */
export function nameKey(method: string): string | undefined {
  if (method === 'tools/call' || method === 'prompts/get') return 'name';
  if (method === 'resources/read') return 'uri';
  return method === 'tasks/get' || method === 'tasks/update' || method === 'tasks/cancel' ? 'taskId' : undefined;
}

/** How many levels of a URI count as resources that hold it. With no bound, a long URI would cost quadratic time. */
const MAX_PARENTS = 100;

/** The URIs whose subscribers hear of a change to `uri`: itself, and each resource that it is a part of. */
export function subscribedAs(uri: string): string[] {
  const uris = [uri];
  for (const { index } of uri.matchAll(/[/?#]/g)) {
    if (uris.push(uri.slice(0, index), uri.slice(0, index + 1)) > 2 * MAX_PARENTS) break;
  }
  return uris;
}
