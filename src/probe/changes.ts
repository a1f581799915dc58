/** What the bridge changed in a message on its way across: names of members, and never their values. */
import type { Json } from '../json/json.js';
import { errorCode, type Request, type Response } from '../protocol/message.js';
import { metaOf, PROGRESS_TOKEN, SUBSCRIPTION_ID, VERSION } from '../protocol/meta.js';
import type { Era } from '../protocol/versions.js';

const MAX_CHANGES = 20;
/** Every link renumbers these, which is no translation. */
const RENUMBERED = [PROGRESS_TOKEN, SUBSCRIPTION_ID];

function eraOf(request: Request): Era {
  return metaOf(request.params).get(VERSION) ? 'modern' : 'legacy';
}

function byName(json: Json, skip: readonly string[]): Map<string, Json> {
  return new Map(json.without(skip).members.map(({ name, value }) => [name, value]));
}

function differences(before: Map<string, Json>, after: Map<string, Json>, prefix: string): string[] {
  return [...new Set([...before.keys(), ...after.keys()])].flatMap((name) => {
    const [was, is] = [before.get(name), after.get(name)];
    if (was === is || was?.bytes === is?.bytes) return [];
    return `${was ? (is ? '~' : '-') : '+'}${prefix}${name.replace('io.modelcontextprotocol/', '').slice(0, 60)}`;
  });
}

function changes(before: Json, after: Json): string[] {
  return [
    ...differences(byName(before, ['_meta']), byName(after, ['_meta']), ''),
    ...differences(byName(metaOf(before), RENUMBERED), byName(metaOf(after), RENUMBERED), '_meta.'),
  ].slice(0, MAX_CHANGES);
}

/** `sent` is what went to the server on behalf of `received`. */
export function requestChanges(received: Request, sent: Request): string[] {
  if (received.method !== sent.method) return ['sent by the bridge'];
  const eras = eraOf(received) === eraOf(sent) ? [] : [`${eraOf(received)} to ${eraOf(sent)}`];
  return [...eras, ...changes(received.params, sent.params)];
}

/** `received` is the server's own answer to the same method, if it gave one. */
export function responseChanges(received: Response | undefined, sent: Response): string[] {
  if (!received) return ['answered by the bridge'];
  if (received.result && sent.result) return changes(received.result, sent.result);
  if (errorCode(received) === errorCode(sent)) return [];
  return [received.error ? `was error ${errorCode(received)}` : 'was a result'];
}
