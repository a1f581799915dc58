/** What the revisions before 2025-11-25 lack. Revisions are dates, so they compare as text. */
import { Json } from '../json/json.js';
import { LATEST_LEGACY } from '../protocol/versions.js';

const AUDIO_SINCE = '2025-03-26';
/** Resource links, and structured content. */
const LINKS_SINCE = '2025-06-18';

function textBlock(text: string, annotations?: Json): Json {
  return Json.object({ type: 'text', text, annotations });
}

/** A content block as the nearest kind that a revision has, with nothing left out. */
function olderBlock(block: Json, version: string): Json {
  const type = block.get('type')?.string;
  const annotations = block.get('annotations');
  if (type === 'resource_link' && version < LINKS_SINCE) {
    return textBlock(JSON.stringify(block.without(['annotations']).value), annotations);
  }
  if (type !== 'audio' || version >= AUDIO_SINCE) return block;
  const resource = Json.object({
    uri: 'urn:mcp-ferry:audio',
    mimeType: block.get('mimeType'),
    blob: block.get('data'),
  });
  return Json.object({ type: 'resource', resource, annotations });
}

/** A modern server's result, for a client of a legacy revision. */
export function olderResult(method: string, result: Json, version: string): Json {
  if (version >= LINKS_SINCE) return result;
  if (method === 'prompts/get') {
    const messages = (result.get('messages')?.items ?? []).map((message) =>
      message.with('content', olderBlock(message.get('content') ?? Json.EMPTY, version)),
    );
    return result.with('messages', Json.array(messages));
  }
  if (method !== 'tools/call') return result;
  const content = (result.get('content')?.items ?? []).map((block) => olderBlock(block, version));
  const structured = content.length === 0 && result.get('structuredContent');
  return result.with('content', Json.array(structured ? [textBlock(JSON.stringify(structured.value))] : content));
}

function blocksOf(message: Json): Json[] {
  const content = message.get('content') ?? Json.EMPTY;
  return content.type === 'array' ? content.items : [content];
}

function olderSampling(params: Json, version: string): Json | string {
  const messages = (params.get('messages')?.items ?? []).flatMap((message) =>
    blocksOf(message).map((block) => message.with('content', block)),
  );
  const known = ['text', 'image', ...(version >= AUDIO_SINCE ? ['audio'] : [])];
  const types = messages.map((message) => message.get('content')?.get('type')?.string ?? 'untyped');
  const unknown = types.find((type) => !known.includes(type));
  return unknown ? `${unknown.slice(0, 40)} content in sampling` : params.with('messages', Json.array(messages));
}

function olderField(field: Json): Json {
  const choices = field.get('oneOf')?.items;
  if (!choices) return field;
  const column = (name: string): Json => Json.array(choices.map((choice) => choice.get(name) ?? Json.of('')));
  return field.without(['oneOf']).with('enum', column('const')).with('enumNames', column('title'));
}

function olderElicitation(params: Json): Json | string {
  if (params.get('mode')?.string === 'url') return 'URL elicitation';
  const schema = params.get('requestedSchema') ?? Json.EMPTY;
  const fields = schema.get('properties')?.members ?? [];
  if (fields.some(({ value }) => value.get('type')?.string === 'array')) return 'multiple-choice fields';
  const properties = Json.fromMembers(fields.map((field) => ({ ...field, value: olderField(field.value) })));
  return params.without(['mode']).with('requestedSchema', schema.with('properties', properties));
}

/** A modern ask's params for a client of a legacy revision, or the name of what that revision lacks. */
export function olderAsk(method: string, params: Json, version: string): Json | string {
  if (version >= LATEST_LEGACY) return params;
  if (method === 'sampling/createMessage') return olderSampling(params, version);
  return method === 'elicitation/create' ? olderElicitation(params) : params;
}

/** A modern client's answer for a server of a legacy revision, or the name of what that revision lacks. */
export function olderAnswer(method: string, answer: Json, version: string): Json | string {
  if (version >= LATEST_LEGACY || method !== 'sampling/createMessage') return answer;
  const blocks = blocksOf(answer);
  if (blocks.length === 1) return answer.with('content', blocks[0]);
  const texts = blocks.flatMap((block) => block.get('text')?.string ?? []);
  return texts.length === blocks.length
    ? answer.with('content', textBlock(texts.join('\n')))
    : 'answers of several content blocks';
}
