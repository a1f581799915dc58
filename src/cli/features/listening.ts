import type { ServeHttpOptions } from '../../api/serve-http.js';
import { collect, whole } from '../environment.js';
import type { Feature } from '../plan.js';

export const listening: Feature<
  ServeHttpOptions & { allowOrigin?: string[]; allowHost?: string[]; maxBuffered?: string }
> = {
  options(command) {
    command
      .optionsGroup('Listening:')
      .option('--port <port>', '0 picks a free one (default: 8080)', whole)
      .option('--host <address>', 'beyond loopback, it needs authentication (default: 127.0.0.1)')
      .option('--public-url <url>', "the endpoint's URL as clients see it")
      .option('--allow-origin <origin>', 'a web origin that may call, beside loopback ones; repeatable', collect)
      .option('--allow-host <name>', 'a Host name to answer to, beside loopback ones; repeatable', collect)
      .option('--keep-alive <duration>', 'the longest silence on a response (default: 10s)')
      .option('--max-buffered <size>', 'the most bytes of large requests that are held at once (default: 128MiB)')
      .option('--max-sessions <count>', 'default: 10000', whole)
      .option('--session-idle <duration>', 'end a session that is idle for this long (default: 30m)');
  },
  apply(
    { port, host, publicUrl, allowOrigin, allowHost, keepAlive, maxBuffered, maxSessions, sessionIdle },
    { outlet },
  ) {
    const allowed = { allowOrigins: allowOrigin, allowHosts: allowHost };
    Object.assign(outlet, { port, host, publicUrl, keepAlive, maxBuffered, maxSessions, sessionIdle }, allowed);
  },
};
