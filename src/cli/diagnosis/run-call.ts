import { text as readText } from 'node:stream/consumers';
import { type CallToolOptions, callTool, type ToolProgress, type ToolResult } from '../../api/call-tool.js';
import { fromText, toText } from '../../json/bytes.js';
import { Json } from '../../json/json.js';
import { UsageError } from '../../protocol/errors.js';
import { byLevel, printable } from '../../protocol/log.js';
import { type Plan, sourceOf } from '../plan.js';
import { readOption } from '../read-option.js';
import { stopSignal } from '../signals.js';
import { Prompts } from './prompts.js';
import { print, printableLines, StatusLine } from './terminal.js';

export interface CallFlags extends Pick<CallToolOptions, 'timeout' | 'maxTime' | 'maxMessage'> {
  tool?: string;
  args?: string;
  json?: boolean;
}

const BAR_WIDTH = 24;
/** In a pipe, progress is a line at most this often. */
const LINE_INTERVAL = 1000;

async function argumentsOf(args = '{}'): Promise<string> {
  if (args === '-') return readText(process.stdin);
  return args.startsWith('@') ? (readOption(args.slice(1), '--args') as string) : args;
}

function progressText({ progress, total, message = '' }: ToolProgress): string {
  if (!total) return `[${progress}] ${message}`.trimEnd();
  const part = Math.min(1, Math.max(0, progress / total)) || 0;
  const bar = '#'.repeat(Math.round(part * BAR_WIDTH)).padEnd(BAR_WIDTH, '-');
  return `[${bar}] ${`${Math.floor(part * 100)}%`.padStart(4)} ${message}`.trimEnd();
}

/** What is not text is named. `--json` has its data. */
function blockText(block: Json): string {
  const inner = block.get('resource') ?? block;
  const data = (inner.get('data') ?? inner.get('blob'))?.string;
  const size = data === undefined ? undefined : `${Buffer.byteLength(data, 'base64')} bytes`;
  const about = [block.get('type')?.string, inner.get('uri')?.string, inner.get('mimeType')?.string, size];
  return inner.get('text')?.string ?? `[${about.filter(Boolean).join(' ')}]`;
}

function resultText({ content, json }: ToolResult): string {
  const texts = content.map((block) => blockText(Json.of(block)));
  const structured = texts.length === 0 && Json.parse(fromText(json)).get('structuredContent');
  if (structured) texts.push(toText(structured.bytes));
  return texts.map((text) => (text.endsWith('\n') ? text : `${text}\n`)).join('');
}

export async function runCall(
  plan: Plan,
  { tool, args, json, timeout, maxTime, maxMessage }: CallFlags,
): Promise<void> {
  if (!tool) throw new UsageError('Name the tool to run with --tool');
  const source = await sourceOf(plan);
  const input = await argumentsOf(args);
  const status = new StatusLine();
  const prompts = new Prompts();
  let lastLine = -Infinity;
  const options: CallToolOptions = {
    ...{ ...plan.outlet, timeout, maxTime, maxMessage },
    signal: stopSignal(),
    log: byLevel((level) => (message, fields) => {
      if (level !== 'debug') status.clear();
      plan.outlet.log[level](message, fields);
    }),
    onProgress(progress) {
      if (prompts.asking) return;
      if (status.live && !plan.outlet.trace) return status.show(progressText(progress));
      if (performance.now() - lastLine < LINE_INTERVAL) return;
      lastLine = performance.now();
      process.stderr.write(`${printable(progressText(progress))}\n`);
    },
  };
  // With the arguments on stdin, there is nowhere to read answers from.
  if (args !== '-') {
    options.onForm = (...form) => {
      status.clear();
      return prompts.fill(...form);
    };
  }
  const result = await callTool(source, tool, input, options).finally(() => {
    status.clear();
    prompts.close();
  });
  const output = json ? `${result.json}\n` : resultText(result);
  await print(process.stdout.isTTY ? printableLines(output) : output);
  if (result.isError) process.exitCode = 1;
}
