import { Cancel, LONGEST_DELAY } from '../protocol/cancel.js';
import { Failure } from '../protocol/errors.js';
import { LISTEN } from '../protocol/methods.js';
import { type Middleware, type Peer, wrap } from '../protocol/service.js';

/** Fails a call on which the server is silent for `ms`. Progress starts the wait anew; an open ask suspends it. */
export function silenceTimeout(ms: number): Middleware {
  const delay = Math.min(ms, LONGEST_DELAY);
  const reason = `The server was silent for ${ms} ms (--timeout)`;
  return (next) =>
    wrap(next, {
      request(request, call) {
        // A handshake includes the server's start, which has a limit of its own.
        if ([LISTEN, 'initialize', 'tasks/result'].includes(request.method)) return next.request(request, call);
        const cancel = new Cancel();
        const follow = cancel.fire.bind(cancel);
        let excused = false;
        const timer = setTimeout(() => {
          const asking = call.session?.asking() ?? false;
          if (asking || excused) timer.refresh();
          else cancel.fire(new Failure('timeout', reason, { mayHaveRun: true }));
          excused = asking;
        }, delay);
        const peer: Peer = {
          notify(notification) {
            timer.refresh();
            call.peer.notify(notification);
          },
          request: call.peer.request?.bind(call.peer),
        };
        call.cancel.on(follow);
        return next.request(request, { ...call, peer, cancel }).finally(() => {
          clearTimeout(timer);
          call.cancel.off(follow);
        });
      },
    });
}
