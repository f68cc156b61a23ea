/** The worst request for each route, while /health is polled. docs/performance.md has the method. */
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import http from 'node:http';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { type BenchCluster, withCluster } from '../cluster.ts';
import { AURORA_CASES } from '../hostile/aurora-cases.ts';
import { type Cases, type Request, withoutCases } from '../hostile/cases.ts';
import { FLOODS, REST_CASES } from '../hostile/rest-cases.ts';
import { buildSite, type Site, untilIdle } from '../hostile/site.ts';
import { check, type Figures } from '../measure.ts';
import { range } from '../peers/common.mjs';

export const CASES: Cases = { ...REST_CASES, ...AURORA_CASES, ...FLOODS };

const MAX_WAIT_MS = 250;
const HEAP_MIB = 3584;
const MAX_RESIDENT_MIB = 4096;
/** An answer can be longer than anyone would read, so it is hung up on after this. */
const MAX_ANSWER_BYTES = 64 * 2 ** 20;
const ENDLESS_MS = 1000;

/** The longest that /health took, and the CPU time of the longest round of the server's event loop. */
interface Waits {
  waitMs: number;
  busyMs: number;
}

const roundsFile = ({ dir }: BenchCluster): string => join(dir, 'rounds');

/** The longest wait since it was last asked. */
async function longestWait(poller: Worker): Promise<number> {
  poller.postMessage('report');
  const [report] = (await once(poller, 'message')) as [{ waitMs: number; failure?: string }];
  check(report.failure === undefined, `/health failed: ${report.failure}`);
  return report.waitMs;
}

async function whilePolling(
  cluster: BenchCluster,
  poller: Worker,
  work: () => Promise<void>,
): Promise<Waits> {
  await longestWait(poller);
  writeFileSync(roundsFile(cluster), '');
  await work();
  const waitMs = await longestWait(poller);
  check(cluster.peakMiB <= MAX_RESIDENT_MIB, `the server took over ${MAX_RESIDENT_MIB} MiB`);
  const rounds = readFileSync(roundsFile(cluster), 'utf8').split('\n').map(Number);
  return { waitMs, busyMs: Math.max(...rounds) };
}

/** Gives what sends it once, so that its body is encoded before any clock starts. That says if its answer was wrong. */
function prepare(
  { cluster, tokens }: Site,
  route: string,
  request: Request,
): () => Promise<string | undefined> {
  const { body, as = 'hostile', statuses = [200] } = request;
  const line = request.path?.includes(' ') ? request.path : route;
  const [method, url = ''] = line.split(' ');
  const path = line === route ? (request.path ?? url) : url;
  const bytes = Buffer.from(typeof body === 'string' ? body : (JSON.stringify(body) ?? ''));
  const headers = { authorization: `Bearer ${tokens[as]}`, 'content-type': 'application/json' };
  return async () => {
    const answer = await new Promise<http.IncomingMessage>((resolve, reject) =>
      http
        .request(cluster.url + path, { method, headers, agent: false }, resolve)
        .on('error', reject)
        .end(bytes),
    );
    if (request.isEndless) setTimeout(() => answer.destroy(), ENDLESS_MS);
    let [start, length] = ['', 0];
    answer.on('data', (chunk: Buffer) => {
      start ||= chunk.toString('utf8', 0, 300);
      if ((length += chunk.length) > MAX_ANSWER_BYTES) answer.destroy();
    });
    await new Promise((resolve) => answer.on('close', resolve));
    if (statuses.includes(answer.statusCode!) && !start.includes('The call failed'))
      return undefined;
    return `${answer.statusCode} to ${bytes.toString('utf8', 0, 100)}: ${start}`;
  };
}

const shown = ({ waitMs, busyMs }: Waits): string =>
  `${process.uptime().toFixed(0).padStart(4)} s ${waitMs.toFixed(0).padStart(6)} ms ${busyMs.toFixed(0).padStart(6)} ms of CPU`;

/** `BENCH_HOSTS=1000` is a quicker trial, and `BENCH_ROUTES=PATTERN` sends only some of the cases. */
export async function hostile(): Promise<Figures> {
  const missing = await withoutCases(CASES);
  if (missing.length > 0) throw new Error(`bench/hostile/ has no case for ${missing.join(', ')}`);
  const chosen = new RegExp(process.env.BENCH_ROUTES ?? '');
  return withCluster(async (cluster) => {
    const probe = new URL('../hostile/round-probe.mjs', import.meta.url);
    probe.searchParams.set('file', roundsFile(cluster));
    cluster.nodeFlags.push(`--max-old-space-size=${HEAP_MIB}`, `--import=${probe.href}`);
    await cluster.startServer();
    const site = await buildSite(cluster, Number(process.env.BENCH_HOSTS ?? 10_000));
    const poller = new Worker(new URL('../hostile/health-poller.mjs', import.meta.url), {
      workerData: Number(new URL(cluster.url).port),
    });
    poller.unref();
    const longest = { judged: 0, exempt: 0 };
    const failed = new Set<string>();
    for (const [route, requestsOf] of Object.entries(CASES).filter(([name]) => chosen.test(name))) {
      let worst: Waits = { waitMs: 0, busyMs: 0 };
      for (const [i, request] of (await requestsOf(site)).entries()) {
        const send = prepare(site, route, request);
        const waits = await whilePolling(cluster, poller, async () => {
          const wrong = (await Promise.all(range(request.copies ?? 10).map(send))).find(Boolean);
          if (wrong) console.log(`  ${route}, request ${i}: WRONG ANSWER ${wrong}`);
          if (wrong) failed.add(route);
          // What a change sets going counts too.
          await untilIdle(cluster);
        });
        const kind = request.isExempt ? 'exempt' : 'judged';
        longest[kind] = Math.max(longest[kind], waits.waitMs);
        if (waits.waitMs > MAX_WAIT_MS || request.isExempt) {
          console.log(
            `  ${shown(waits)}  ${route}, request ${i}: ${request.isExempt ? 'not judged' : 'TOO SLOW'}`,
          );
          if (!request.isExempt) failed.add(route);
        } else
          worst = {
            waitMs: Math.max(worst.waitMs, waits.waitMs),
            busyMs: Math.max(worst.busyMs, waits.busyMs),
          };
      }
      if (worst.waitMs > 0) console.log(`  ${shown(worst)}  ${route}`);
    }
    await poller.terminate();
    if (failed.size > 0) {
      throw new Error(
        `/health waited over ${MAX_WAIT_MS} ms, or the answer was wrong, for ${[...failed].join(', ')}`,
      );
    }
    return {
      'longest wait of /health (ms)': longest.judged,
      'the same during plan and why (ms)': longest.exempt,
      peakRssMiB: cluster.peakMiB,
    };
  });
}
