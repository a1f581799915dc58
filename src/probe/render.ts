/** Reports as text. Every piece passes through `printable`, so only our own colours reach a terminal. */
import { styleText } from 'node:util';
import { printable } from '../protocol/log.js';
import { LEGACY, MODERN } from '../protocol/versions.js';
import { type Authorization, CLIENTS, type ClientKind, type Finding, type ProbeReport } from './report.js';

type Style = 'bold' | 'dim' | 'red' | 'yellow' | 'green';
export type Paint = (style: Style | undefined, text: string) => string;

const CLIENT_NAMES: Record<ClientKind, string> = {
  'modern-stdio': 'modern stdio',
  'legacy-stdio': 'legacy stdio',
  'modern-http': 'modern HTTP',
  'legacy-http': 'legacy HTTP',
  'http+sse': 'HTTP+SSE',
};
const TRANSPORTS = { stdio: 'stdio', 'streamable-http': 'Streamable HTTP', 'http+sse': 'HTTP+SSE' };
const LABEL_WIDTH = 15;

export function painter(colour: boolean): Paint {
  return (style, text) =>
    colour && style ? styleText(style, printable(text), { validateStream: false }) : printable(text);
}

function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

function verdict({ findings, versions }: ProbeReport): [Style, string] {
  const faults = findings.filter(({ severity }) => severity === 'fault').length;
  const warnings = findings.length - faults;
  const rest = warnings > 0 ? `, ${plural(warnings, 'warning')}` : '';
  if (faults > 0) return ['red', plural(faults, 'fault') + rest];
  if (versions.length === 0) return ['yellow', `needs credentials${rest}`];
  return [warnings > 0 ? 'yellow' : 'green', `no faults${rest}`];
}

function authorizationText({ kind, challenge, issuers, scopes }: Authorization): string {
  if (kind === 'none') return 'none';
  if (kind === 'other') return challenge ?? 'required, of a kind that it does not name';
  return `OAuth${issuers?.length ? ` at ${issuers.join(', ')}` : ''}${scopes?.length ? `; scopes: ${scopes.join(' ')}` : ''}`;
}

function capabilityNames({ extensions, ...rest }: Record<string, unknown>): string {
  const named = typeof extensions === 'object' ? Object.keys(extensions ?? {}) : [];
  return [...Object.keys(rest), ...named].join(', ') || 'none';
}

function facts(report: ProbeReport): [string, string | undefined | false][] {
  const { server, transport, versions, capabilities, authorization, startupMs, clients, quietStream: quiet } = report;
  const named = (kinds: readonly ClientKind[]): string => kinds.map((kind) => CLIENT_NAMES[kind]).join(', ');
  const usable = versions.length > 0;
  return [
    ['Server', server && `${server.name} ${server.version}`],
    ['Transport', transport && TRANSPORTS[transport]],
    ['Revisions', versions.join(', ')],
    ['Refuses', usable && [MODERN, ...LEGACY].filter((version) => report.refused[version]).join(', ')],
    ['Capabilities', capabilities && capabilityNames(capabilities)],
    [
      'Offers',
      Object.entries(report.counts)
        .map(([name, count]) => plural(count, name.slice(0, -1)))
        .join(', '),
    ],
    ['Authorization', authorization && authorizationText(authorization)],
    [transport === 'stdio' ? 'Start-up' : 'First answer', startupMs !== undefined && `${startupMs} ms`],
    ['Direct clients', named(clients)],
    ['Need a bridge', usable && named(CLIENTS.filter((kind) => !clients.includes(kind)))],
    [
      'Quiet stream',
      quiet &&
        `${quiet.survived ? 'open' : 'cut'} after ${quiet.heldMs} ms; longest silence ${quiet.longestSilenceMs} ms`,
    ],
  ];
}

function findingLines({ id, severity, title, evidence, fix, rule }: Finding, paint: Paint, name = ''): string[] {
  const label = paint(severity === 'fault' ? 'red' : 'yellow', severity.padEnd(8));
  const indent = ' '.repeat(9);
  return [
    '',
    `${label} ${paint('bold', `${name && `${name}: `}${title}`)} ${paint('dim', `(${id})`)}`,
    ...evidence.map((line) => indent + printable(line)),
    `${indent}${paint('dim', 'Fix:')}  ${printable(fix)}`,
    ...(rule ? [`${indent}${paint('dim', 'Rule:')} ${rule}`] : []),
  ];
}

function noteLines(notes: readonly string[], paint: Paint): string[] {
  return notes.length === 0 ? [] : ['', ...notes.map((note) => `${paint('dim', 'note'.padEnd(8))} ${printable(note)}`)];
}

/** One server in full. */
export function renderReport(report: ProbeReport, paint: Paint): string {
  const rows = facts(report).flatMap(([label, value]) =>
    value ? paint('dim', label.padEnd(LABEL_WIDTH + 1)) + printable(value) : [],
  );
  return [
    paint('dim', 'Target'.padEnd(LABEL_WIDTH + 1)) + paint('bold', report.target),
    ...rows,
    ...report.findings.flatMap((finding) => findingLines(finding, paint)),
    ...noteLines(report.notes, paint),
    '',
    paint('dim', 'Result'.padEnd(LABEL_WIDTH + 1)) + paint(...verdict(report)),
    '',
  ].join('\n');
}

function versionRange(versions: readonly string[]): string {
  const known = [MODERN, ...LEGACY];
  const [newest = '', oldest = ''] = [versions[0], versions.at(-1)];
  const unbroken = known.indexOf(oldest) - known.indexOf(newest) === versions.length - 1;
  return versions.length > 2 && unbroken ? `${oldest} to ${newest}` : versions.join(', ') || '-';
}

/** Many servers in one table, and then their findings. */
export function renderTable(reports: readonly (ProbeReport & { name: string })[], paint: Paint): string {
  const head = ['Server', 'Transport', 'Revisions', 'Tools', 'Start-up'];
  const rows = reports.map(({ name, transport, versions, counts, startupMs }) => [
    printable(name),
    transport ? TRANSPORTS[transport] : '-',
    versionRange(versions),
    `${counts.tools ?? '-'}`,
    startupMs === undefined ? '-' : `${startupMs} ms`,
  ]);
  const widths = head.map((_, column) => Math.max(...[head, ...rows].map((row) => row[column]?.length ?? 0)));
  const line = (row: readonly string[] = []): string =>
    row.map((cell, column) => cell.padEnd((widths[column] ?? 0) + 2)).join('');
  return [
    paint('dim', `${line(head)}Result`),
    ...reports.map((report, index) => line(rows[index]) + paint(...verdict(report))),
    ...reports.flatMap(({ name, findings }) => findings.flatMap((finding) => findingLines(finding, paint, name))),
    ...noteLines(
      reports.flatMap(({ name, notes }) => notes.map((note) => `${name}: ${note}`)),
      paint,
    ),
    '',
  ].join('\n');
}
