import { newNotification, type Request } from '../protocol/message.js';
import { metaOf, PROGRESS_TOKEN, wantsLog } from '../protocol/meta.js';
import { LOG, PROGRESS } from '../protocol/methods.js';
import type { Call, HttpHeaders, Principal } from '../protocol/service.js';
import type { HandlerContext } from './handler.js';
import { copyIn } from './values.js';

/** Its parts are getters, so that a call pays only for those it uses and they still work when destructured. */
export class HandlerCall implements HandlerContext {
  answered = false;

  constructor(
    private readonly request: Request,
    private readonly call: Call,
    private readonly limit: number,
  ) {}

  get principal(): Principal {
    return this.call.principal;
  }

  get headers(): HttpHeaders | undefined {
    return this.call.headers;
  }

  get signal(): AbortSignal {
    return this.call.cancel.signal;
  }

  get progress(): HandlerContext['progress'] {
    const token = metaOf(this.request.params).get(PROGRESS_TOKEN);
    return (progress, total, message) => {
      if (!token || !this.open) return;
      const params = copyIn({ progress, total, message }, this.limit).with(PROGRESS_TOKEN, token);
      this.call.peer.notify(newNotification(PROGRESS, params));
    };
  }

  get log(): HandlerContext['log'] {
    return (level, data, logger) => {
      if (!this.open || !wantsLog(this.request, newNotification(LOG, { level }))) return;
      this.call.peer.notify(newNotification(LOG, copyIn({ level, logger, data }, this.limit)));
    };
  }

  private get open(): boolean {
    return !this.answered && !this.call.cancel.reason;
  }
}
