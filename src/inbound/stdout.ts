import { Writable } from 'node:stream';

/** On the stream itself, so that two copies of this package share one guard. */
const PROTOCOL = Symbol.for('mcp-ferry.stdout');

type Write = (...args: unknown[]) => boolean;

/**
 * Sends what is written to `process.stdout`, and so `console.log`, to stderr for the rest of the process's life.
 * Gives the one stream that still reaches stdout.
 */
export function reserveStdout(): Writable {
  const stdout: NodeJS.WriteStream & { [PROTOCOL]?: Writable } = process.stdout;
  if (stdout[PROTOCOL]) return stdout[PROTOCOL];
  const write = stdout.write.bind(stdout);
  const end = stdout.end.bind(stdout);
  const protocol = new Writable({
    decodeStrings: false,
    write: (chunk, encoding, done) => void write(chunk, encoding, done),
    final: (done) => void end(done),
  });
  const ignore = (): void => {};
  protocol.on('error', ignore);
  stdout.on('error', (error) => protocol.destroy(error));
  // A host that has gone closes stderr too, and a print must not crash the process then.
  process.stderr.on('error', ignore);
  stdout.write = (...args: unknown[]) => {
    (process.stderr.write as Write)(...args);
    // No "drain" would ever come on stdout.
    return true;
  };
  stdout.end = (...args: unknown[]) => {
    (stdout.write as Write)(...(typeof args[0] === 'function' || args[0] === undefined ? ['', ...args] : args));
    // `pipeline` waits for it.
    process.nextTick(() => stdout.emit('finish'));
    return stdout;
  };
  stdout[PROTOCOL] = protocol;
  return protocol;
}
