/** `serve` in front of the scripted fixture. */
import { afterAll, beforeAll } from 'vitest';
import { type Env, fixture, type Listening, serve } from '../support/processes.js';
import { callTool, type Fields } from '../support/wire.js';

export type Era = 'modern' | 'legacy';
export const ERAS: Era[] = ['modern', 'legacy'];

export function serveScripted(era: Era, options: string[] = [], flags: string[] = [], env?: Env): Promise<Listening> {
  return serve([...options, '--', ...fixture('scripted', era, ...flags)], env);
}

/** One server for the tests of a file or a `describe`. Its fields are set by the time that they run. */
export function shared(...args: Parameters<typeof serveScripted>): { url: string; ferry: Listening } {
  const holder = {} as { url: string; ferry: Listening };
  beforeAll(async () => {
    holder.ferry = await serveScripted(...args);
    holder.url = holder.ferry.url;
  });
  afterAll(() => holder.ferry[Symbol.asyncDispose]());
  return holder;
}

/** The text of a tool's result. */
export async function textOf(url: string, name: string, args?: Fields): Promise<string> {
  const { result, error } = await callTool(url, name, args);
  if (error) throw new Error(error.message);
  return result?.content?.[0]?.text as string;
}

export interface State {
  running: number;
  cancelled: string[];
  listens: number;
  subscribed: string[];
  notified: string[];
}

export async function stateOf(url: string): Promise<State> {
  return JSON.parse(await textOf(url, 'state'));
}
