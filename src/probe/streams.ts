/** Whether a long-lived stream arrives at once, and how long it lasts with nothing to say. */
import type { IncomingMessage } from 'node:http';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { fromBuffer } from '../json/bytes.js';
import { Cancel, settles } from '../protocol/cancel.js';
import { describe, Failure } from '../protocol/errors.js';
import { EventReader } from '../wire/events.js';
import type { Examination } from './examination.js';
import { type Answer, type Sounder, type Sounding, withHeaders } from './sounder.js';

/** A stream that is silent for this long is suspect. */
const SUSPECT = 2000;
/** It is held back if it is still silent this long after the server has answered something else. */
const CONFIRM = 1000;

export interface StreamCheck {
  /** What the stream is, for the evidence. */
  readonly name: string;
  readonly open: Sounding;
  /** Whether its first event is due at once. If not, only its headers are. */
  readonly greets: boolean;
  /** A request with a short answer, which tells a held stream from a slow server. */
  readonly control: Sounding;
}

function seconds(ms: number): string {
  return `${(ms / 1000).toFixed(1)} s`;
}

/** Reads a stream from its first byte, and keeps the times. */
class Listener {
  readonly greeted: Promise<unknown>;
  private readonly closed: Promise<unknown>;
  private readonly opened = performance.now();
  private heard = this.opened;
  private silence = 0;
  private answered = false;

  constructor(
    private readonly exam: Examination,
    response: IncomingMessage,
  ) {
    const onEvent = (_type: string, data: string): void => {
      this.answered ||= /"(?:result|error)"\s*:/.test(data);
    };
    const feed = new EventReader(exam.settings.context.maxMessage, onEvent, () => {}).open();
    const body =
      response.headers['content-encoding'] === 'gzip' ? pipeline(response, createGunzip(), () => {}) : response;
    this.closed = new Promise((resolve) => body.on('close', resolve));
    this.greeted = new Promise((resolve) => body.once('data', resolve).once('close', resolve));
    body.on('data', (chunk: Buffer) => {
      this.mark();
      feed(fromBuffer(chunk));
    });
  }

  async hold(name: string, ms: number): Promise<void> {
    const { settings, report } = this.exam;
    settings.onStep(`holding a quiet stream for ${seconds(ms)}`);
    const cut = await settles(settings.cancel.race(this.closed), ms);
    this.mark();
    // A server with nothing to notify of may end a subscription in good order.
    if (cut && this.answered) return;
    const heldMs = Math.round(this.heard - this.opened);
    report.quietStream = { survived: !cut, heldMs, longestSilenceMs: Math.round(this.silence) };
    if (!cut) return;
    this.exam.found(
      'quiet-stream-cut',
      `${name} ended after ${seconds(heldMs)}; its longest silence was ${seconds(this.silence)}`,
    );
  }

  private mark(): void {
    const now = performance.now();
    this.silence = Math.max(this.silence, now - this.heard);
    this.heard = now;
  }
}

/** Opens a stream and watches it. Gives the answer, unless that never came. */
export async function checkStream(sounder: Sounder, check: StreamCheck): Promise<Answer | undefined> {
  const { exam } = sounder;
  const { quietStream, onStep } = exam.settings;
  const cancel = new Cancel();
  onStep(`opening ${check.name}`);
  // Clients built on fetch accept gzip, and a compressor is the usual thing that holds a stream back.
  const opening = sounder
    .open(withHeaders(check.open, { 'accept-encoding': 'gzip' }), cancel)
    .then(async (response) => {
      const answer = await sounder.read(response);
      const listener = answer.stream ? new Listener(exam, response) : undefined;
      if (check.greets) await listener?.greeted;
      return { answer, listener };
    });
  try {
    if (!(await settles(opening, SUSPECT))) {
      const control = await sounder.check('whether streams are held back', check.control);
      if (!(await settles(opening, CONFIRM))) {
        const evidence = `Nothing arrived on ${check.name} in ${seconds(SUSPECT + CONFIRM)}, while another request was answered`;
        if (control) exam.found('buffered-stream', evidence);
        return undefined;
      }
    }
    const { answer, listener } = await opening;
    if (quietStream !== undefined && !exam.report.quietStream) await listener?.hold(check.name, quietStream);
    return answer;
  } catch (error) {
    if (!(error instanceof Failure) || exam.settings.cancel.reason) throw error;
    exam.report.notes.push(`Not checked: ${check.name} (${describe(error)})`);
    return undefined;
  } finally {
    cancel.fire('No longer needed');
  }
}
