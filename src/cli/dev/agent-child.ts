import { fork } from 'node:child_process';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { must, Refusal } from '../../model/errors.ts';

export interface AgentChild {
  /** Resolves once the server has welcomed the agent. */
  readonly ready: Promise<void>;
  /** Resolves with the agent's last output, if it exits. */
  readonly failed: Promise<Error>;
  /** Stops every task, and then the agent. Says whether it could. */
  stopTasks(): Promise<boolean>;
}

/** In a session of its own, so that Ctrl-C reaches only the parent, which stops things in order. */
export function forkAgent(args: readonly string[], logFile: string): AgentChild {
  const log = openSync(logFile, 'w', 0o600);
  const child = fork(must(process.argv[1], 'the path of the command'), ['agent', ...args], {
    detached: true,
    stdio: ['ignore', log, log, 'ipc'],
  });
  closeSync(log);

  const exited = new Promise<number | string>((resolve) => {
    child.on('exit', (code, signal) => resolve(code ?? String(signal)));
    child.on('error', (error) => resolve(error.message));
  });
  const lastWords = (cause: number | string): string =>
    (cause === 1 && readFileSync(logFile, 'utf8').trim().split('\n').at(-1)) ||
    `${cause}; see ${logFile}.`;

  return {
    ready: new Promise((resolve) => child.once('message', () => resolve())),
    failed: exited.then(
      (cause) => new Refusal('unavailable', `The agent ended: ${lastWords(cause)}`),
    ),
    async stopTasks(): Promise<boolean> {
      // If the agent has gone, `exited` tells of it.
      child.send('stop-tasks', () => undefined);
      return (await exited) === 0;
    },
  };
}
