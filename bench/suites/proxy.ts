/** `serve` in front of a URL. */
import { nginx } from '../../test/support/nginx.js';
import { listening, serve } from '../../test/support/processes.js';
import { type Era, modernCall, openSession, toolCall } from '../calls.js';
import { bareRelay, program, underLoad } from '../contenders.js';
import { type Figures, type Load, measure, wrk } from '../measure.js';
import type { Report, Suite } from '../report.js';

/** One worker, with connections to the server kept alive. It reads no body. */
async function throughNginx(url: string, load: Load): Promise<Figures> {
  await using proxy = await nginx(
    'keepalive_requests 10000000; location / { proxy_pass http://echo; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off; }',
    `upstream echo { server ${new URL(url).host}; keepalive 64; keepalive_requests 10000000; }`,
  );
  return await measure(undefined, (seconds) => wrk(`${proxy.origin}/mcp`, load, seconds));
}

async function row(report: Report, work: string, era: Era, load: Load, inSession = false): Promise<void> {
  if (!report.wants(`HTTP to HTTP: ${work}`)) return;
  await using remote = await listening(program('echo', era, 'http'));
  const { url } = remote;
  const ready = inSession ? async (own: string) => ({ ...load, headers: await openSession(own) }) : load;
  const figures = await report.compare(
    `HTTP to HTTP: ${work}`,
    {
      'mcp-ferry': underLoad(() => serve([url]), ready),
      nginx: () => throughNginx(url, load),
      'bare relay': underLoad(() => bareRelay([url]), load),
    },
    3,
  );
  if (figures)
    report.atLeast(`HTTP to HTTP: ${work}, of nginx`, (100 * figures['mcp-ferry'].rate) / figures.nginx.rate, 45, '%');
}

export const suite: Suite = async (report) => {
  await row(report, 'modern to modern', 'modern', modernCall());
  await row(report, 'modern to legacy', 'legacy', modernCall());
  await row(report, 'legacy to legacy', 'legacy', { ...modernCall(), body: toolCall('legacy', 'echo') }, true);
};
