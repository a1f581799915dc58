/** An MCP server that does as little as it can, so that what is in front of it is what is timed. */
import type { Era } from '../calls.js';
import { type Kind, payload } from '../payloads.js';
import type { Parts } from './plumbing.js';

export interface Incoming {
  id?: number | string;
  method?: string;
  params?: {
    name?: string;
    protocolVersion?: string;
    arguments?: { tag?: string; kind?: Kind; size?: number; count?: number };
    inputResponses?: object;
    _meta?: { progressToken?: number | string };
  };
}

/** `last` is true for the response. */
export type Emit = (last: boolean, ...line: Parts) => void;

const INFO = '{"name":"echo","version":"1.0.0"}';
const CACHE = '"ttlMs":0,"cacheScope":"private"';
const ASK =
  '"method":"elicitation/create","params":{"mode":"form","message":"Go on?","requestedSchema":{"type":"object","properties":{}}}';

function toolList(count: number): string {
  const names = ['echo', 'blob', 'progress', 'ask'];
  const tools = Array.from({ length: count }, (_, index) => ({
    name: names[index] ?? `tool_${index}`,
    description: `Does job number ${index}, and says in a sentence or two what a model needs to know to call it.`,
    inputSchema: {
      type: 'object',
      properties: { tag: { type: 'string', description: 'Echoed back' }, size: { type: 'integer' } },
    },
  }));
  return JSON.stringify(tools);
}

export function echoTools(era: Era, toolCount: number): (message: Incoming, emit: Emit) => void {
  const modern = era === 'modern';
  const tools = toolList(toolCount);
  const blobs = new Map<string, Buffer>();
  const asked = new Map<unknown, () => void>();
  let asks = 0;

  return ({ id, method, params = {} }, emit) => {
    if (id === undefined) return;
    const head = `{"jsonrpc":"2.0","id":${typeof id === 'number' ? id : JSON.stringify(id)},`;
    const tail = (type = 'complete'): string => `${modern ? `,"resultType":"${type}"` : ''}}}`;
    const result = (members: string, type?: string): void => emit(true, `${head}"result":{${members}${tail(type)}`);
    if (method === 'tools/call') {
      const { tag = '', kind = 'text', size = 0, count = 0 } = params.arguments ?? {};
      const text = `{"type":"text","text":${JSON.stringify(tag)}}`;
      if (params.name === 'blob') {
        const blob = blobs.get(kind + size) ?? Buffer.from(payload(kind, size));
        blobs.set(kind + size, blob);
        const [before, after] = kind === 'dense' ? ['],"structuredContent":', ''] : [',{"type":"text","text":', '}]'];
        emit(true, `${head}"result":{"content":[${text}${before}`, blob, after + tail());
      } else if (params.name !== 'ask' || params.inputResponses) {
        const token = count > 0 ? JSON.stringify(params._meta?.progressToken) : undefined;
        for (let step = 1; token && step <= count; step++) {
          emit(
            false,
            `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":${token},"progress":${step},"message":"${'.'.repeat(size)}"}}`,
          );
        }
        result(`"content":[${text}]`);
      } else if (modern) result(`"inputRequests":{"go":{${ASK}}}`, 'input_required');
      else {
        asked.set(++asks, () => result(`"content":[${text}]`));
        emit(false, `{"jsonrpc":"2.0","id":${asks},${ASK}}`);
      }
    } else if (method === undefined) {
      asked.get(id)?.();
      asked.delete(id);
    } else if (method === 'tools/list') result(modern ? `"tools":${tools},${CACHE}` : `"tools":${tools}`);
    else if (modern && method === 'server/discover') {
      result(
        `"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},${CACHE},"_meta":{"io.modelcontextprotocol/serverInfo":${INFO}}`,
      );
    } else if (!modern && method === 'initialize') {
      result(`"protocolVersion":"${params.protocolVersion}","capabilities":{"tools":{}},"serverInfo":${INFO}`);
    } else if (!modern && method === 'ping') result('');
    else emit(true, `${head}"error":{"code":-32601,"message":"Method not found"}}`);
  };
}
