/** A client that knows the tasks extension, by hand. */
import { existsSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { answer, type Fields, post, type RpcMessage } from '../support/wire.js';

export const EXTENSION = 'io.modelcontextprotocol/tasks';
export const DECLARED = {
  'io.modelcontextprotocol/clientCapabilities': { elicitation: {}, extensions: { [EXTENSION]: {} } },
};
/** The arguments with which the scripted server's `ask` tool elicits. */
export const ELICIT = {
  method: 'elicitation/create',
  params: { message: 'Who?', requestedSchema: { type: 'object', properties: { name: { type: 'string' } } } },
};

export interface Task {
  taskId: string;
  status: string;
  statusMessage?: string;
  inputRequests?: Record<string, Fields>;
  result?: { content: { text: string }[] };
  error?: { code: number; message: string; data?: Fields };
}

export class TaskClient {
  constructor(
    readonly url: string,
    private readonly headers: Record<string, string> = {},
  ) {}

  post(method: string, params: Fields = {}, signal?: AbortSignal): Promise<Response> {
    return post(this.url, method, { _meta: DECLARED, ...params }, { headers: this.headers, signal });
  }

  send(method: string, params: Fields = {}): Promise<RpcMessage & { status: number }> {
    return answer(this.post(method, params));
  }

  call(name: string, args: Fields = {}): Promise<RpcMessage & { status: number }> {
    return this.send('tools/call', { name, arguments: args });
  }

  /** Calls a tool that must become a task, and gives the task's id. */
  async start(name: string, args: Fields = {}): Promise<string> {
    const { result, error } = await this.call(name, args);
    if (result?.resultType !== 'task') throw new Error(`No task: ${JSON.stringify(result ?? error)}`);
    return result.taskId as string;
  }

  async get(taskId: string): Promise<Task> {
    const { result, error } = await this.send('tasks/get', { taskId });
    if (!result) throw new Error(error?.message);
    return result as unknown as Task;
  }

  /** Polls until it no longer works. */
  async settled(taskId: string): Promise<Task> {
    for (let polls = 0; polls < 2000; polls++) {
      const task = await this.get(taskId);
      if (task.status !== 'working') return task;
      await sleep(30);
    }
    throw new Error('It is still working');
  }

  /** The text of a task's result. */
  async text(taskId: string): Promise<string | undefined> {
    return (await this.settled(taskId)).result?.content[0]?.text;
  }

  /** Lets the scripted server's sleepers go, once there is one. */
  async release(): Promise<void> {
    for (let tries = 0; tries < 200; tries++) {
      if ((await this.finish('release')) === 'true') return;
      await sleep(30);
    }
    throw new Error('Nothing sleeps');
  }

  /** The text of a call's result, whether or not it became a task. */
  async finish(name: string, args: Fields = {}): Promise<string | undefined> {
    const { result } = await this.call(name, args);
    return result?.taskId ? this.text(result.taskId as string) : result?.content?.[0]?.text;
  }
}

/** The tags of the calls that a scripted server has run. */
export function journal(path: string): string[] {
  return existsSync(path) ? readFileSync(path, 'utf8').split('\n').slice(0, -1) : [];
}
