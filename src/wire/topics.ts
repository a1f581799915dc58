/** A `subscriptions/listen` filter as a set of topics: each list's notification method, and each resource's URI. */
import { Json } from '../json/json.js';
import { type Notification, withParams } from '../protocol/message.js';
import { SUBSCRIPTION_ID, withMeta } from '../protocol/meta.js';
import { LISTS, RESOURCE_UPDATED, subscribedAs } from '../protocol/methods.js';

const RESOURCES = 'resourceSubscriptions';
const URI = 'uri ';

export const LIST_TOPICS: readonly string[] = LISTS.map((list) => list.changed);
export const FILTER_KEYS: readonly string[] = [...LISTS.map((list) => list.flag), RESOURCES];

export function resourceTopic(uri: string): string {
  return URI + uri;
}

/** The resource that a topic stands for; undefined for a list. */
export function uriOf(topic: string): string | undefined {
  return topic.startsWith(URI) ? topic.slice(URI.length) : undefined;
}

/** The topics in a listen request's params, or in its acknowledgment's. */
export function topicsOf(params: Json): Set<string> {
  const filter = params.get('notifications') ?? Json.EMPTY;
  const topics = new Set(LISTS.filter((list) => filter.get(list.flag)?.value === true).map((list) => list.changed));
  for (const { string } of filter.get(RESOURCES)?.items ?? [])
    if (string !== undefined) topics.add(resourceTopic(string));
  return topics;
}

export function filterOf(topics: readonly string[]): Json {
  const uris = topics.flatMap((topic) => uriOf(topic) ?? []);
  const flags = LISTS.filter((list) => topics.includes(list.changed)).map((list) => [list.flag, true]);
  return Json.object({ ...Object.fromEntries(flags), [RESOURCES]: uris.length > 0 ? uris : undefined });
}

/** The topics whose subscribers a notification is for. */
export function topicsFor({ method, params }: Notification): readonly string[] {
  return method === RESOURCE_UPDATED ? subscribedAs(params.get('uri')?.string ?? '').map(resourceTopic) : [method];
}

/** Whether a legacy notification is about the session as a whole, on whatever stream it comes. */
export function concernsSession(method: string): boolean {
  return /^notifications\/(?:tools|prompts|resources|elicitation|tasks)\//.test(method);
}

export function tagged(notification: Notification, id: Json): Notification {
  return withParams(notification, withMeta(notification.params, SUBSCRIPTION_ID, id));
}
