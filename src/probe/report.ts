/** What `probe` says of a server. It is plain data, and `probe --json` prints it as it is. */

/** The five kinds of client. */
export const CLIENTS = ['modern-stdio', 'legacy-stdio', 'modern-http', 'legacy-http', 'http+sse'] as const;
export type ClientKind = (typeof CLIENTS)[number];

/** Something that is wrong with a server. */
export interface Finding {
  /** A stable name, such as `stray-stdout`. */
  id: string;
  /** A broken MUST, or a server that cannot be used, is a fault. A broken SHOULD is a warning. */
  severity: 'fault' | 'warning';
  title: string;
  /** What was seen. It may quote the server, control characters and all. */
  evidence: string[];
  /** The rule's place in the specification. Only a broken config entry has none. */
  rule: string | undefined;
  fix: string;
}

/** What a server asks of a request that has no credentials. */
export interface Authorization {
  /** `oauth` if it has protected-resource metadata; `other` for a refusal with none, such as for a static token. */
  kind: 'none' | 'oauth' | 'other';
  /** Its `WWW-Authenticate` header. */
  challenge?: string | undefined;
  issuers?: string[] | undefined;
  scopes?: string[] | undefined;
}

/** How a stream with no messages fared. */
export interface QuietStream {
  survived: boolean;
  heldMs: number;
  longestSilenceMs: number;
}

/** What `probe` found out. A member is absent if the server did not get far enough to show it. */
export interface ProbeReport {
  /** The version of this format. */
  format: 1;
  /** A command less its arguments, or a URL less its credentials and query. */
  target: string;
  /** False if there is a fault. */
  ok: boolean;
  transport?: 'stdio' | 'streamable-http' | 'http+sse' | undefined;
  /** The revisions that it took when each was tried, newest first. */
  versions: string[];
  /** Each revision that was tried and not taken, with what the server did instead. */
  refused: Record<string, string>;
  server?: { name: string; version: string } | undefined;
  capabilities?: Record<string, unknown> | undefined;
  /** For each list that it declares. */
  counts: { tools?: number; prompts?: number; resources?: number };
  authorization?: Authorization | undefined;
  /** From starting a command, or from connecting to a URL, to the first answer. */
  startupMs?: number | undefined;
  /** The kinds of client that need no bridge. */
  clients: ClientKind[];
  quietStream?: QuietStream | undefined;
  /** Faults first. */
  findings: Finding[];
  /** What was not checked and why, and other endpoints that were found. */
  notes: string[];
}
