/** Each thing that `probe` can find: what it is called, where its rule is, and how to fix it. */
import { BATCHING, LATEST_LEGACY, MODERN } from '../protocol/versions.js';
import type { Finding } from './report.js';

const SITE = 'https://modelcontextprotocol.io/specification';
const STDIO = 'basic/transports/stdio';
const HTTP = 'basic/transports/streamable-http';
const METADATA = 'basic/authorization/authorization-server-discovery';

interface Rule extends Pick<Finding, 'severity' | 'title' | 'fix'> {
  /** Its page and heading in 2026-07-28, in the legacy revisions, or in both. */
  readonly modern?: string;
  readonly legacy?: string;
  /** The first legacy revision that has the heading. */
  readonly since?: string;
}

const RULES = {
  'bad-entry': {
    severity: 'fault',
    title: 'Its entry in the config file cannot be used',
    fix: 'Correct the entry, or set what it refers to.',
  },
  'no-start': {
    severity: 'fault',
    title: 'The command does not start',
    fix: 'Give the program apart from its arguments, by its full path: a desktop app has a shorter PATH than your shell.',
    modern: STDIO,
  },
  crash: {
    severity: 'fault',
    title: 'It exits without answering',
    fix: 'Run the command by hand. A missing argument, variable or dependency is the usual cause.',
    modern: `${STDIO}#unexpected-termination`,
  },
  'exits-at-discover': {
    severity: 'warning',
    title: 'It exits when server/discover comes first',
    fix: 'Answer an unknown method with error -32601. Clients of both eras open with this request.',
    modern: `${STDIO}#backward-compatibility`,
  },
  'stray-stdout': {
    severity: 'fault',
    title: 'It prints text on stdout, which is for messages alone',
    fix: 'Print to stderr: console.error() in Node.js, print(..., file=sys.stderr) in Python.',
    modern: STDIO,
    legacy: 'basic/transports#stdio',
  },
  'no-exit': {
    severity: 'warning',
    title: 'It does not exit at end of input',
    fix: 'Exit when stdin closes. A timer or an open socket is usually what keeps it running.',
    modern: `${STDIO}#shutdown`,
    legacy: 'basic/lifecycle#shutdown',
  },
  unreachable: {
    severity: 'fault',
    title: 'It gives no usable answer',
    fix: 'Check that the target is an MCP server and is up. For a slow one, raise --timeout.',
    modern: 'basic/transports',
  },
  'no-revision': {
    severity: 'fault',
    title: 'It takes no known revision of MCP',
    fix: "Check the command, or the URL's path: most servers are at /mcp, and the oldest at /sse.",
    modern: 'basic/versioning#protocol-version-negotiation',
  },
  'credentials-refused': {
    severity: 'fault',
    title: 'It refuses the credentials that were given',
    fix: 'Check --header, or run mcp-ferry login again.',
    modern: 'basic/authorization#error-handling',
  },
  'foreign-origin': {
    severity: 'fault',
    title: 'It accepts a request from a foreign Origin',
    fix: 'Answer 403 to an Origin that you do not know, or any web page can use the server.',
    modern: `${HTTP}#security-&-endpoint`,
    legacy: 'basic/transports#security-warning',
  },
  'origin-status': {
    severity: 'fault',
    title: 'It refuses a foreign Origin with the wrong status',
    fix: 'Answer 403.',
    modern: `${HTTP}#security-&-endpoint`,
    legacy: 'basic/transports#security-warning',
  },
  'mismatch-accepted': {
    severity: 'fault',
    title: 'It accepts a header that disagrees with the body',
    fix: 'Compare each Mcp-* header with the body, and answer 400 with error -32020. Gateways trust the headers.',
    modern: `${HTTP}#server-validation`,
  },
  'mismatch-code': {
    severity: 'fault',
    title: 'It refuses a header that disagrees with the body with the wrong code',
    fix: 'Answer 400 with error -32020.',
    modern: `${HTTP}#server-validation`,
  },
  'method-status': {
    severity: 'fault',
    title: 'It gives the wrong answer to an unknown method',
    fix: 'Answer 404 with error -32601.',
    modern: `${HTTP}#protocol-version-header`,
  },
  'version-status': {
    severity: 'fault',
    title: 'It gives the wrong answer to an unknown revision',
    fix: `Answer 400. In ${MODERN}, add error -32022 with your revisions in data.supported.`,
    modern: `${HTTP}#protocol-version-header`,
    legacy: 'basic/transports#protocol-version-header',
    since: '2025-06-18',
  },
  'get-status': {
    severity: 'fault',
    title: 'It gives the wrong answer to GET',
    fix: 'Answer 405, unless you offer a legacy client an event stream there.',
    modern: `${HTTP}#earlier-streamable-http-revisions`,
    legacy: 'basic/transports#listening-for-messages-from-the-server',
    since: BATCHING,
  },
  'delete-status': {
    severity: 'warning',
    title: 'It gives the wrong answer to DELETE',
    fix: 'Answer 405, unless you end a legacy session.',
    modern: `${HTTP}#earlier-streamable-http-revisions`,
    legacy: 'basic/transports#session-management',
    since: BATCHING,
  },
  'ended-session-status': {
    severity: 'fault',
    title: 'It gives the wrong answer for a session that has ended',
    fix: 'Answer 404 to an unknown session id. That status tells a client to start a new session.',
    legacy: 'basic/transports#session-management',
    since: BATCHING,
  },
  'sse-only': {
    severity: 'warning',
    title: 'It offers only the deprecated HTTP+SSE transport',
    fix: 'Move to Streamable HTTP, or put mcp-ferry serve in front of it.',
    modern: `${HTTP}#http+sse-transport-2024-11-05`,
  },
  'broken-metadata': {
    severity: 'fault',
    title: 'Its protected-resource metadata is broken',
    fix: 'Serve a JSON object with this endpoint\'s URL as "resource" and an issuer in "authorization_servers".',
    modern: `${METADATA}#authorization-server-location`,
  },
  'no-metadata': {
    severity: 'warning',
    title: 'It wants credentials, and does not say where to log in',
    fix: 'For OAuth, serve protected-resource metadata. With a static token, each client needs it as a header.',
    modern: `${METADATA}#protected-resource-metadata-discovery-requirements`,
  },
  'buffered-stream': {
    severity: 'warning',
    title: 'Streams are held back, by a proxy or by a server that does not flush',
    fix: 'Send X-Accel-Buffering: no, and turn off buffering and compression for this path (nginx: proxy_buffering off).',
    modern: `${HTTP}#receiving-messages`,
  },
  'no-buffering-header': {
    severity: 'warning',
    title: 'Its streams do not tell proxies to pass them on at once',
    fix: 'Send X-Accel-Buffering: no with each event stream.',
    modern: `${HTTP}#receiving-messages`,
  },
  'quiet-stream-cut': {
    severity: 'warning',
    title: 'A quiet stream is cut',
    fix: "Send a comment line on quiet streams more often than that, or raise the proxy's idle timeout.",
    modern: `${HTTP}#receiving-messages`,
  },
  'list-failed': {
    severity: 'fault',
    title: 'It declares a capability, and fails to list it',
    fix: 'Answer the list request, with an empty list if need be, or do not declare the capability.',
    modern: 'server/tools#capabilities',
    legacy: 'basic/lifecycle#capability-negotiation',
  },
  'malformed-item': {
    severity: 'fault',
    title: 'An item of a list is malformed, so the official clients refuse the whole list',
    fix: 'Give each member the type in the schema, and leave one out in place of writing null.',
    modern: 'basic#schema',
    legacy: 'basic#schema',
  },
  'invalid-mirror': {
    severity: 'fault',
    title: 'A tool has an invalid x-mcp-header, so modern HTTP clients hide it',
    fix: 'Use a unique HTTP token, on a string, integer or boolean that "properties" alone lead to.',
    modern: 'server/tools#x-mcp-header',
  },
  'secret-mirror': {
    severity: 'warning',
    title: 'A parameter that looks like a secret is mirrored into a header',
    fix: 'Remove its x-mcp-header: proxies log headers.',
    modern: 'server/tools#x-mcp-header',
  },
} as const satisfies Record<string, Rule>;

export type RuleId = keyof typeof RULES;

/** The rule's link in `version`, or in the nearest revision that has it. */
function ruleLink({ modern, legacy, since = '' }: Rule, version: string): string | undefined {
  if (!modern && !legacy) return undefined;
  if (modern && (version === MODERN || !legacy)) return `${SITE}/${MODERN}/${modern}`;
  const newest = version === MODERN ? LATEST_LEGACY : version;
  return `${SITE}/${newest < since ? since : newest}/${legacy}`;
}

/** A finding with no evidence yet. */
export function newFinding(id: RuleId, version = MODERN, severity: Finding['severity'] = RULES[id].severity): Finding {
  const rule: Rule = RULES[id];
  return { id, severity, title: rule.title, evidence: [], rule: ruleLink(rule, version), fix: rule.fix };
}
