import type { Agent } from './agent.ts';

/** Ties the life of this process to signals and, under `boreal dev`, to the process that forked it. */
export async function runUntilTold(agent: Agent): Promise<void> {
  let stoppingTasks = false;
  const leaveTasks = (): void => process.exit(0);
  process.on('SIGTERM', leaveTasks);

  if (!process.send) process.on('SIGINT', leaveTasks);
  else {
    // Ctrl-C reaches us and the parent at once, and the parent has yet to say what it wants.
    process.on('SIGINT', () => {});
    process.on('message', (message) => {
      if (message !== 'stop-tasks') return;
      stoppingTasks = true;
      void agent.stopTasks().then(() => process.exit(0));
    });
    process.on('disconnect', () => stoppingTasks || leaveTasks());
    if (!process.connected) leaveTasks();
  }

  try {
    await agent.welcomed;
  } catch (error) {
    // A channel with listeners would keep the process alive.
    process.channel?.unref();
    throw error;
  }
  // The callback takes the error of a parent that has just gone.
  process.send?.({ ready: true }, undefined, undefined, () => {});
}
