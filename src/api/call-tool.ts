import { answerRounds } from '../eras/input-rounds.js';
import { fromText, toText } from '../json/bytes.js';
import { Json } from '../json/json.js';
import type { FormAnswer } from '../probe/form.js';
import { nearMatches } from '../probe/near.js';
import { Cancel } from '../protocol/cancel.js';
import { parse } from '../protocol/decode.js';
import { Code, describe, Failure, UsageError } from '../protocol/errors.js';
import { FERRY } from '../protocol/identity.js';
import {
  errorCode,
  errorMessage,
  errorResponse,
  newRequest,
  type Request,
  type Response,
  resultResponse,
} from '../protocol/message.js';
import { modernMeta, PROGRESS_TOKEN } from '../protocol/meta.js';
import { PROGRESS } from '../protocol/methods.js';
import { LOCAL, ownCall, type Peer, type Source } from '../protocol/service.js';
import { allPages } from '../wire/pages.js';
import { type OutletOptions, openOutlet } from './outlet.js';

/** With no near match, up to this many tools are named instead. */
const MAX_LISTED = 20;

export interface ToolProgress {
  progress: number;
  total?: number | undefined;
  message?: string | undefined;
}

export interface CallToolOptions
  extends Pick<OutletOptions, 'middleware' | 'maxMessage' | 'timeout' | 'maxTime' | 'log' | 'trace'> {
  onProgress?: ((progress: ToolProgress) => void) | undefined;
  /** Answers a form elicitation. Without it, the server is told that there is no one to ask. */
  onForm?: ((message: string, schema: unknown, signal: AbortSignal) => Promise<FormAnswer>) | undefined;
  /** Cancels the call, which then rejects. */
  signal?: AbortSignal | undefined;
}

/** What a tool gave. */
export interface ToolResult {
  content: Record<string, unknown>[];
  structuredContent: unknown;
  isError: boolean;
  /** The whole result as JSON text, with its numbers as they were written. */
  json: string;
}

function argumentsOf(args: Readonly<Record<string, unknown>> | string): Json {
  try {
    const json = typeof args === 'string' ? parse(fromText(args)) : Json.of(args);
    if (json.type === 'object') return json;
  } catch (error) {
    throw new UsageError(`The arguments cannot be read. ${describe(error)}`);
  }
  throw new UsageError('The arguments must be one JSON object, such as {"path": "notes.txt"}');
}

function peerOf({ onProgress, onForm }: CallToolOptions): Peer {
  return {
    notify({ method, params }) {
      if (method !== PROGRESS) return;
      const progress = params.get('progress')?.number ?? 0;
      onProgress?.({ progress, total: params.get('total')?.number, message: params.get('message')?.string });
    },
    async request({ method, params }, cancel) {
      const schema = method === 'elicitation/create' ? params.get('requestedSchema') : undefined;
      if (!schema || !onForm) return errorResponse(Code.methodNotFound, 'this client cannot give that kind of input');
      return resultResponse(
        await cancel.race(onForm(params.get('message')?.string ?? '', schema.value, cancel.signal)),
      );
    },
  };
}

/** Throws if the server's list has no such tool. It is asked only after an error, since a list may leave tools out. */
async function refuseUnknown(name: string, list: (params: Json) => Promise<Response>): Promise<void> {
  const tools = await allPages('tools', list).catch(() => []);
  const names = tools.flatMap((tool) => tool.get('name')?.string ?? []);
  if (names.length === 0 || names.includes(name)) return;
  const near = nearMatches(name, names);
  const more = names.length > MAX_LISTED ? `, and ${names.length - MAX_LISTED} more` : '';
  const hint =
    near.length > 0 ? `Near matches: ${near.join(', ')}` : `It has: ${names.slice(0, MAX_LISTED).join(', ')}${more}`;
  throw new Failure('not-found', `The server has no tool named "${name}". ${hint}`);
}

/**
 * Opens a source, runs one tool to its end, and closes the source. `args` may be JSON text. A tool's own error is a
 * result with `isError`; any other rejects with a Failure.
 */
export async function callTool(
  source: Source,
  name: string,
  args: Readonly<Record<string, unknown>> | string = {},
  options: CallToolOptions = {},
): Promise<ToolResult> {
  const { signal } = options;
  const meta = modernMeta(Json.of(options.onForm ? { elicitation: { form: {} } } : {}), FERRY);
  const params = Json.object({ name, arguments: argumentsOf(args), _meta: meta.with(PROGRESS_TOKEN, 0) });
  signal?.throwIfAborted();
  const { dispatcher } = openOutlet(source, options, true);
  const call = ownCall(LOCAL, new Cancel(), peerOf(options));
  // A modern client takes no requests: what the server asks comes back as a result.
  const modern = { ...call, peer: { notify: call.peer.notify } };
  const send = (request: Request): Promise<Response> => dispatcher.send(request, modern);
  const stop = (): void => call.cancel.fire('The call was cancelled');
  signal?.addEventListener('abort', stop);
  try {
    await call.cancel.race(dispatcher.service.start());
    const request = newRequest('tools/call', params);
    const response = await answerRounds(request, await send(request), call, send);
    const { result } = response;
    const isError = !result || result.get('isError')?.value === true;
    if (isError) await refuseUnknown(name, (page) => send(newRequest('tools/list', page.with('_meta', meta))));
    if (!result) {
      const code = errorCode(response) as number;
      throw new Failure('invalid', `The server answered error ${code}: ${errorMessage(response)}`, {
        code,
        mayHaveRun: true,
      });
    }
    const blocks = (result.get('content')?.items ?? []).filter((block) => block.type === 'object');
    const content = blocks.map((block) => block.value as Record<string, unknown>);
    return { content, structuredContent: result.get('structuredContent')?.value, isError, json: toText(result.bytes) };
  } finally {
    signal?.removeEventListener('abort', stop);
    await dispatcher.service.close();
  }
}
