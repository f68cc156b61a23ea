// A thread that asks for /health all the time. In the thread that sends and reads large bodies, it
// would measure that thread's delays as well as the server's.
import { parentPort, workerData as port } from 'node:worker_threads';
import { client, sleep } from '../peers/common.mjs';

const POLL_MS = 5;

const api = client(port);
let report = { waitMs: 0 };
let isAsked = false;
parentPort.on('message', () => (isAsked = true));

for (;;) {
  const fromMs = performance.now();
  await api.get('/health').catch((error) => (report.failure = error.message));
  report.waitMs = Math.max(report.waitMs, performance.now() - fromMs);
  // Only between polls, so that one which is still waiting counts.
  if (isAsked) {
    parentPort.postMessage(report);
    [report, isAsked] = [{ waitMs: 0 }, false];
  }
  await sleep(POLL_MS);
}
