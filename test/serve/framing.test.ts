import { describe, expect, test } from 'vitest';
import { callBody, callHeaders, raw } from '../support/raw.js';
import { callTool } from '../support/wire.js';
import { ERAS, shared, textOf } from './scripted.js';

const response = (text: string): string => `{"jsonrpc":"2.0","id":$ID,"result":{"content":[{"text":"${text}"}]}}`;
const OK = response('SECRET');

describe.each(ERAS)('the stdout of a %s child', (era) => {
  const server = shared(era, ['--max-message', '100kB'], ['--banner', 'Starting up... ']);
  const print = (...pieces: string[]): ReturnType<typeof callTool> =>
    callTool(server.url, 'print', { pieces, silent: true });

  test.each([
    ['a line of text', `hello\n${OK}\n`, 'hello'],
    ['a JSON log line', `{"level":"info","msg":"logged"}\n${OK}\n`, 'logged'],
    ["a log line with the call's id", `{"level":"warn","id":$ID,"error":"retrying"}\n${OK}\n`, 'retrying'],
    ['a log line that quotes a message', `{"quoted":${response('wrong')}}\n${OK}\n`, 'cannot be relayed'],
    ['text with no line end', `state {a: 1} ${OK}\n`, 'state {a: 1}'],
    ['JSON with no line end', `{"id":3,"step":"one"}${OK}\n`, 'step'],
    ['text after the message', `${OK}done\n`, 'done'],
    ['a BOM and CRLF', `\xef\xbb\xbf${OK}\r\n\r\n`, 'Starting up'],
    ['a terminal escape', `\x1b[31mred\n${OK}\n`, '\\u001b[31mred'],
  ])('%s is logged and costs no message', async (_name, output, logged) => {
    expect((await print(output)).result?.content).toEqual([{ text: 'SECRET' }]);
    await expect.poll(() => server.ferry.stderr).toContain(logged);
    expect(server.ferry.stderr).not.toContain('SECRET');
  });

  test('characters that are split across chunks are unchanged', async () => {
    const [before, after] = response('|').split('|') as [string, string];
    const { result } = await print(before, ...Buffer.from('é世😀').toString('latin1'), `${after}\n`);
    expect(result?.content).toEqual([{ text: 'é世😀' }]);
  });

  test.each([
    ['{"jsonrpc":"2.0","id":$ID,"result":null}', 'must be an object'],
    ['{"jsonrpc":"2.0","id":$ID}', '"result" and "error"'],
    ['{"id":$ID,"result":{}}', 'jsonrpc'],
    ['{"jsonrpc":"2.0","id":$ID,"error":"no"}', '"code"'],
    ['{"jsonrpc":"2.0","id":$ID,"result":{"value":NaN}}', 'Invalid JSON'],
    ['{"result":{"value":NaN},"jsonrpc":"2.0","id":$ID}', 'Invalid JSON'],
  ])('%s fails that call with the cause', async (line, cause) => {
    expect((await print(`${line}\n`)).error).toMatchObject({
      message: expect.stringContaining(cause),
      data: { mayHaveRun: true },
    });
  });

  test('a result over the limit fails that call alone', async () => {
    const pid = await textOf(server.url, 'pid');
    expect(await textOf(server.url, 'big', { size: 99_000 })).toHaveLength(99_000);
    await expect(textOf(server.url, 'big', { size: 100_000 })).rejects.toThrow('--max-message');
    await expect(textOf(server.url, 'big', { size: 1_000_000 })).rejects.toThrow('--max-message');
    expect(await textOf(server.url, 'pid')).toBe(pid);
  });

  test.each(['0', '9007199254740993', '"\\u0041"'])(
    'numbers are relayed as written, and so is the id %s',
    async (id) => {
      const numbers = '[9007199254740993,1.0,1e400,-0]';
      const sent = await raw(server.url, callHeaders('line'), callBody('line', `{"numbers":${numbers}}`, id));
      expect(sent.body).toContain(numbers);
      expect(sent.body).toContain(`"id":${id},`);
      const pieces = [`{"jsonrpc":"2.0","id":$ID,"result":{"numbers":${numbers}}}\n`];
      const received = await raw(
        server.url,
        callHeaders('print'),
        callBody('print', JSON.stringify({ pieces, silent: true })),
      );
      expect(received.body).toContain(`"numbers":${numbers}`);
    },
  );
});
