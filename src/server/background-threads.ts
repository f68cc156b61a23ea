/** Keeps V8's helper threads from crowding out the event loop. */
import { readdirSync } from 'node:fs';
import { constants, setPriority } from 'node:os';

/**
 * V8 marks a large heap on four threads. On a machine with fewer cores, the event loop then runs at
 * under half its speed. Only Linux gives each thread a priority. Call it before any worker is started.
 */
export function lowerBackgroundThreads(): void {
  if (process.platform !== 'linux') return;
  for (const thread of readdirSync('/proc/self/task').map(Number)) {
    try {
      if (thread !== process.pid) setPriority(thread, constants.priority.PRIORITY_BELOW_NORMAL);
    } catch {
      // The thread has ended, or the server was started with a lower priority still.
    }
  }
}
