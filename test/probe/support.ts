import type { ProbeReport, ProbeTarget } from 'mcp-ferry';

export const LEGACY = ['2025-11-25', '2025-06-18', '2025-03-26', '2024-11-05'];

export function commandOf([command = '', ...args]: readonly string[]): ProbeTarget {
  return { command, args };
}

/** Each finding as `severity id`. */
export function found(report: ProbeReport): string[] {
  return report.findings.map(({ severity, id }) => `${severity} ${id}`);
}

export function evidence(report: ProbeReport): string {
  return report.findings.flatMap((finding) => finding.evidence).join('\n');
}
