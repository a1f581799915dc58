/** Probes a command. A process takes one revision, so it is started for each; in turn, since it may hold a lock. */
import { probe as detect } from '../eras/detect.js';
import { type Bytes, fromBuffer, toText } from '../json/bytes.js';
import { Child, type Command, whyNotStarted } from '../outbound/child.js';
import { amidStrayText } from '../outbound/stray.js';
import { settles } from '../protocol/cancel.js';
import { BadMessage, parse, tooLarge } from '../protocol/decode.js';
import { describe, Failure } from '../protocol/errors.js';
import { encode, type Message, newNotification } from '../protocol/message.js';
import { INITIALIZED } from '../protocol/methods.js';
import { LEGACY, MODERN } from '../protocol/versions.js';
import { LineReader } from '../wire/lines.js';
import { MessageLink } from '../wire/message-link.js';
import { type Examination, shorten } from './examination.js';
import { newFinding } from './rules.js';

/** How long a server has to exit at end of input. One that was slow to start is given that time as well. */
const EXIT_TIME = 2000;
/** How long its last output may take to arrive. A grandchild can hold the pipe open. */
const FLUSH_TIME = 200;
const MAX_STRAYS = 20;

/** One start of the server. Where a relay forgives what is not a message, this keeps it as evidence. */
class Run extends MessageLink {
  /** Milliseconds from the start to the first answer. */
  startup: number | undefined = undefined;
  private readonly child: Child;
  private readonly started = performance.now();
  private readonly strays: string[] = [];
  private readonly gone: Promise<void>;
  private ending = false;

  constructor(
    private readonly exam: Examination,
    command: Command,
  ) {
    super(exam.settings.context);
    const { maxMessage, log } = this.context;
    this.child = new Child(command, log);
    const lines = new LineReader(
      maxMessage,
      (line) => this.readLine(line),
      (ends) => this.receiveBroken(tooLarge(ends, maxMessage)),
    );
    this.child.stdout.on('data', (chunk: Buffer) => lines.push(fromBuffer(chunk)));
    this.gone = this.child.exited.then(async (how) => {
      await settles(this.child.flushed, FLUSH_TIME);
      lines.end();
      this.end(
        new Failure('unavailable', how instanceof Error ? whyNotStarted(command, how) : `It exited with ${how}`),
      );
    });
  }

  get spawned(): boolean {
    return this.child.pid !== undefined;
  }

  /** Records why the server gave no answer, with its last words. */
  explain(failure: Failure): void {
    const exited = this.closed.reason !== undefined;
    const id = this.spawned ? (exited ? 'crash' : 'unreachable') : 'no-start';
    this.exam.found(id, describe(failure));
    if (!this.spawned && /^[\w.-]+:\d+(?:\/|$)|\.(?:json|ya?ml)$/i.test(this.exam.report.target)) {
      this.exam.report.notes.push('A URL starts with http:// or https://, and a config file follows --config');
    }
    for (const line of this.child.tail) this.exam.found(id, `stderr: ${line}`);
  }

  /** Ends its input and watches it go, since buffered output appears only then. */
  async close(): Promise<void> {
    const { exam, child } = this;
    const patient = this.startup !== undefined && !exam.has('no-exit') && !exam.settings.cancel.reason;
    const wait = EXIT_TIME + (this.startup ?? 0);
    this.ending = true;
    child.stdin.end();
    if (patient && !(await settles(this.gone, wait))) {
      exam.found('no-exit', `It was still running ${Math.floor(wait / 1000)} s after its stdin closed`);
    }
    await Promise.all([this.hurry(), child.stop()]);
    await settles(this.gone, FLUSH_TIME * 2);
    for (const stray of this.strays) exam.found('stray-stdout', stray);
  }

  protected transmit(message: Message): void {
    if (!this.ending) this.child.stdin.write(`${encode(message)}\n`, 'latin1');
  }

  protected override receive(message: Message): void {
    if (message.kind === 'response') this.startup ??= Math.round(performance.now() - this.started);
    super.receive(message);
  }

  /** `stop` would wait for it again, at each start. */
  private async hurry(): Promise<void> {
    const { pid, exited } = this.child;
    if (pid === undefined || (await settles(exited, 0))) return;
    try {
      process.kill(pid);
    } catch {
      // It has just gone.
    }
  }

  private readLine(line: Bytes): void {
    // Failing to parse is slow, and a flood must not hold off the timeout.
    if (this.strays.length >= MAX_STRAYS && !line.includes('"jsonrpc"')) return;
    try {
      this.receiveJson(parse(line));
    } catch (error) {
      if (!(error instanceof BadMessage)) throw error;
      const { stray, messages } = amidStrayText(line);
      const meant = messages.length === 0 && /^\s*\{.*"jsonrpc"/.test(line);
      const quoted = JSON.stringify(shorten(toText(stray || line), 160));
      const remark = meant ? ` (${error.message})` : this.ending ? ' (flushed at exit)' : '';
      if (this.strays.length < MAX_STRAYS) this.strays.push(quoted + remark);
      if (messages.length === 0 && error.isResponse) this.receiveBroken(error);
      for (const message of messages) this.receive(message);
    }
  }
}

/** Tries 2026-07-28. Says whether the process is still fit for a handshake, or that there is no use in going on. */
async function tryModern(exam: Examination, run: Run): Promise<'fresh' | 'spent' | 'died' | 'hopeless'> {
  exam.settings.onStep(`starting, and trying ${MODERN}`);
  const verdict = await exam.attempt((call) => detect(run, call, true));
  if (verdict instanceof Failure) {
    exam.report.refused[MODERN] = shorten(describe(verdict));
    if (run.spawned && run.closed.reason) return 'died';
    if (run.startup !== undefined) return 'spent';
    run.explain(verdict);
    return 'hopeless';
  }
  // A server that ignored the request was not slow to start.
  if (verdict.discovered || !verdict.spent) exam.report.startupMs = run.startup;
  if (await exam.discovered(run, verdict.discovered)) exam.clients.add('modern-stdio');
  return verdict.discovered || verdict.spent ? 'spent' : 'fresh';
}

/** Tries one legacy revision, and says whether there is any use in going on. */
async function tryLegacy(exam: Examination, run: Run, version: string): Promise<boolean> {
  const result = await exam.initialize(run, version);
  if (result instanceof Failure) {
    // A server that speaks some revision may turn down another by leaving.
    if (exam.report.versions.length === 0) run.explain(result);
    return exam.report.versions.length > 0 && result.kind !== 'timeout';
  }
  exam.report.startupMs ??= run.startup;
  if (!result) return true;
  exam.clients.add('legacy-stdio');
  if (exam.report.versions.length === 0) run.notify(newNotification(INITIALIZED));
  await exam.survey(run, version, result, result.get('serverInfo'));
  return true;
}

export async function probeCommand(exam: Examination, command: Command): Promise<void> {
  exam.report.transport = 'stdio';
  let run = new Run(exam, command);
  try {
    const first = await tryModern(exam, run);
    if (first === 'hopeless') return;
    for (const [index, version] of LEGACY.entries()) {
      if (index > 0 || first !== 'fresh' || run.closed.reason) {
        await run.close();
        run = new Run(exam, command);
      }
      if (!(await tryLegacy(exam, run, version))) return;
    }
    if (first === 'died') exam.found('exits-at-discover', exam.report.refused[MODERN] as string);
  } finally {
    await run.close();
    // The first start may have shown these before any revision was known.
    for (const finding of exam.report.findings) {
      if (finding.id === 'stray-stdout' || finding.id === 'no-exit')
        finding.rule = newFinding(finding.id, exam.claimed).rule;
    }
  }
}
