/** A host's file often gains an entry for the gateway that serves it. To follow that entry would never end. */
import { existsSync, realpathSync } from 'node:fs';
import { resolve } from 'node:path';
import type { Target } from './target.js';

function isEndpoint(word: string, origins: readonly string[]): boolean {
  const url = URL.canParse(word) ? new URL(word) : undefined;
  return url !== undefined && origins.includes(url.origin) && /\/(?:mcp|sse)\/?$/.test(url.pathname);
}

/** Whether an entry runs a gateway on `file`, or reaches one of `origins`, by itself or through a bridge. */
export function isOwnEntry(target: Target, file: string, origins: readonly string[] = []): boolean {
  if (target.kind === 'url') return isEndpoint(target.url, origins);
  if (target.kind !== 'command') return false;
  const { args, env, cwd = '' } = target;
  if (args.some((arg) => isEndpoint(arg, origins))) return true;
  const words = args.flatMap((arg) =>
    arg.startsWith('--config=') ? ['--config', arg.slice('--config='.length)] : arg,
  );
  const named = words.includes('--config') ? words[words.indexOf('--config') + 1] : env.MCP_FERRY_CONFIG;
  if (named === undefined || !words.includes('connect')) return false;
  const path = resolve(cwd, named);
  return existsSync(path) && realpathSync(path) === realpathSync(file);
}
