/** Takes credentials out of a message's body. */
import { Json } from '../json/json.js';
import { PROGRESS_TOKEN } from '../protocol/meta.js';
import { looksSecret } from '../wire/tool-mirrors.js';

const HIDDEN = '[hidden]';
/** Each level scans its part again, so this keeps the time linear. */
const MAX_DEPTH = 32;
/** A shorter value would hide ordinary words. */
const MIN_SECRET = 6;
const SCHEME = /\b(Bearer|Basic|DPoP) [\w.~+/=-]{8,}/gi;
const JWT = /(?<![\w-])eyJ[\w-]+\.[\w-]+\.[\w-]*/g;
const USER_INFO = /:\/\/[^\s/@:]*:[^\s/@]+@/g;
/** `name=` or `"name": "` inside a text, as in a URL or in printed JSON. */
const ASSIGNMENT = /(?<![\w-])([\w-]+)["']? ?[:=] ?(["']?)/g;

export function isSecretName(name: string): boolean {
  if (name === PROGRESS_TOKEN) return false;
  return /cookie|requestState/i.test(name) || looksSecret({ name, header: '', path: [] });
}

function hideAssigned(text: string): string {
  let shown = '';
  let from = 0;
  for (const { 0: whole, 1: name = '', 2: quote, index } of text.matchAll(ASSIGNMENT)) {
    if (index < from || !isSecretName(name)) continue;
    const end = quote ? new RegExp(String.raw`(?<!\\)${quote}|$`, 'g') : /[\s,&;]|$/g;
    end.lastIndex = index + whole.length;
    shown += text.slice(from, end.lastIndex) + HIDDEN;
    from = end.exec(text)?.index ?? text.length;
  }
  return shown + text.slice(from);
}

function redactText(text: string, secrets: readonly string[]): string {
  let rest = text;
  for (const secret of secrets) if (secret.length >= MIN_SECRET) rest = rest.replaceAll(secret, HIDDEN);
  return hideAssigned(rest.replace(SCHEME, `$1 ${HIDDEN}`).replace(JWT, HIDDEN).replace(USER_INFO, `://${HIDDEN}@`));
}

/** Hides each of `secrets`, what has the shape of a credential, and whatever is under a name such as `password`. */
export function redact(json: Json, secrets: readonly string[], depth = 0): Json {
  const { type } = json;
  if (type === 'string') return Json.of(redactText(json.string as string, secrets));
  if (type !== 'object' && type !== 'array') return json;
  if (depth === MAX_DEPTH) return Json.of('[too deep]');
  if (type === 'array') return Json.array(json.items.map((item) => redact(item, secrets, depth + 1)));
  return Json.fromMembers(
    json.members.map((member) => ({
      ...member,
      value: isSecretName(member.name) ? Json.of(HIDDEN) : redact(member.value, secrets, depth + 1),
    })),
  );
}
