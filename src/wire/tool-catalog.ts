import type { Json } from '../json/json.js';
import type { Cancel } from '../protocol/cancel.js';
import { within } from '../protocol/cancel.js';
import { Failure } from '../protocol/errors.js';
import type { Response } from '../protocol/message.js';
import { allPages } from './pages.js';
import { ANNOTATION, type Mirror, type ToolMirrors, toolMirrors } from './tool-mirrors.js';

/** However many calls name an unknown tool, or carry a wrong header, the server is asked once in this time. */
const MIN_AGE = 1000;
/** For servers that change their tools and do not say so. */
const MAX_AGE = 60_000;
const LIST_TIME = 60_000;

const PLAIN: ToolMirrors = { mirrors: [], problem: undefined };

/** The annotations of one tool's definition. Most have none, and are not parsed. */
export function mirrorsOf(tool: Json): ToolMirrors {
  const schema = tool.get('inputSchema');
  return schema && (schema.bytes.includes(ANNOTATION) || schema.bytes.includes('\\u00'))
    ? toolMirrors(schema.value)
    : PLAIN;
}

/** Which arguments each of a server's tools mirrors into headers, learnt from its whole list. */
export class ToolCatalog {
  private tools: Map<string, readonly Mirror[]> | undefined = undefined;
  private loadedAt = 0;
  private loading: Promise<Map<string, readonly Mirror[]>> | undefined = undefined;

  /** `list` sends `tools/list` with the given params. */
  constructor(private readonly list: (params: Json, cancel: Cancel) => Promise<Response>) {}

  /** The answer, if it is at hand. Otherwise, use `load`. */
  peek(name: string): readonly Mirror[] | undefined {
    if (!this.tools) return undefined;
    const mirrors = this.tools.get(name);
    const age = performance.now() - this.loadedAt;
    if (!mirrors) return age < MIN_AGE ? PLAIN.mirrors : undefined;
    // A child that is busy with a long call cannot answer, and the old list serves until it can.
    if (age > MAX_AGE && !this.loading) this.load(name).catch(() => {});
    return mirrors;
  }

  /** Lists the tools, unless that was done a moment ago. Rejects with a Failure whose `mayHaveRun` is false. */
  async load(name: string): Promise<readonly Mirror[]> {
    const fresh = this.tools && performance.now() - this.loadedAt < MIN_AGE ? this.tools : undefined;
    return (fresh ?? (await (this.loading ?? this.refresh()))).get(name) ?? PLAIN.mirrors;
  }

  /** The list has changed. */
  invalidate(): void {
    this.tools = undefined;
    this.loading = undefined;
  }

  private refresh(): Promise<Map<string, readonly Mirror[]>> {
    const loading = within(LIST_TIME, 'The server did not list its tools', (cancel) =>
      allPages('tools', (params) => this.list(params, cancel)),
    ).then(
      (list) => {
        // A name that is a slice would pin the whole list.
        const tools = new Map(
          list.map((tool) => [structuredClone(tool.get('name')?.string ?? ''), mirrorsOf(tool).mirrors]),
        );
        if (this.loading !== loading) return tools;
        this.loading = undefined;
        this.tools = tools;
        this.loadedAt = performance.now();
        return tools;
      },
      (error) => {
        if (this.loading === loading) this.loading = undefined;
        throw Failure.from(error).undelivered();
      },
    );
    this.loading = loading;
    return loading;
  }
}
