import { errorResponse, type Response } from './message.js';

/** The error codes of JSON-RPC and of the specification. */
export const Code = {
  parse: -32700,
  invalidRequest: -32600,
  methodNotFound: -32601,
  invalidParams: -32602,
  internal: -32603,
  headerMismatch: -32020,
  missingCapability: -32021,
  unsupportedVersion: -32022,
  /** Legacy only. */
  resourceNotFound: -32002,
  /** 2025-11-25 only. */
  urlElicitationRequired: -32042,
} as const;

/** Each kind's HTTP status and JSON-RPC code. Our own codes are -31000 less the status: outside the reserved range. */
const KINDS = {
  invalid: [400, Code.invalidRequest],
  unauthenticated: [401, -31401],
  forbidden: [403, -31403],
  'not-found': [404, -31404],
  'too-large': [413, Code.invalidRequest],
  'rate-limited': [429, -31429],
  cancelled: [499, -31499],
  internal: [500, Code.internal],
  unavailable: [502, -31502],
  overloaded: [503, -31503],
  timeout: [504, -31504],
} as const;

export type FailureKind = keyof typeof KINDS;

export interface FailureDetails {
  /** Whether the server may have acted on the request. If so, it is never sent again. Default: false. */
  mayHaveRun?: boolean;
  /** An HTTP status other than the kind's own. */
  status?: number;
  /** A JSON-RPC code other than the kind's own. */
  code?: number;
  /** HTTP headers for the refusal, such as `retry-after`. */
  headers?: Record<string, string>;
  /** For the operator alone: it is logged, and never sent to a client. */
  cause?: unknown;
}

/** A failure below JSON-RPC. Its message goes to the client, so it holds no secret and no server output. */
export class Failure extends Error {
  override readonly name = 'Failure';
  readonly mayHaveRun: boolean;
  readonly status: number;
  readonly code: number;
  readonly headers: Record<string, string> | undefined;

  constructor(
    readonly kind: FailureKind,
    message: string,
    details: FailureDetails = {},
  ) {
    super(message, details.cause === undefined ? undefined : { cause: details.cause });
    this.mayHaveRun = details.mayHaveRun ?? false;
    this.status = details.status ?? KINDS[kind][0];
    this.code = details.code ?? KINDS[kind][1];
    this.headers = details.headers;
  }

  /** Anything thrown, as a Failure. What was not one is a bug, and its text is kept from clients. */
  static from(error: unknown): Failure {
    if (error instanceof Failure) return error;
    return new Failure('internal', "Internal error; see the server's log", { mayHaveRun: true, cause: error });
  }

  /** This failure, for a request that it kept from being sent. */
  undelivered(): Failure {
    const { kind, message, status, code, headers, cause } = this;
    return new Failure(kind, message, { status, code, cause, ...(headers && { headers }) });
  }

  toResponse(): Response {
    return errorResponse(this.code, this.message, { reason: this.kind, mayHaveRun: this.mayHaveRun });
  }
}

/** A wrong option or config. The command exits with status 2. */
export class UsageError extends Error {
  override readonly name = 'UsageError';
}

/** An error's message and its causes, for the operator. */
export function describe(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  return error.cause === undefined ? error.message : `${error.message}: ${describe(error.cause)}`;
}
