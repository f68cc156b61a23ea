// Loaded into the server. It notes the CPU time of each long round of the event loop, which, unlike a
// wait, does not depend on what else the machine is doing.
import { appendFileSync, readFileSync } from 'node:fs';
import { isMainThread } from 'node:worker_threads';

const LONG_MS = 10;
const busyMs = () =>
  Number(readFileSync('/proc/thread-self/schedstat', 'utf8').split(' ')[0]) / 1e6;

if (isMainThread) {
  const file = new URL(import.meta.url).searchParams.get('file');
  let beforeMs = busyMs();
  setInterval(() => {
    const nowMs = busyMs();
    if (nowMs - beforeMs > LONG_MS) appendFileSync(file, `${nowMs - beforeMs}\n`);
    beforeMs = nowMs;
  }, 5).unref();
}
