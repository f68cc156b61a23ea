import { destination, pino, stdTimeFunctions } from 'pino';
import { makePrivate } from '../files/directories.ts';
import type { Log } from '../model/log.ts';
import type { Observer } from '../scheduler/index.ts';

const STDERR = 2;

/** One JSON object to a line. */
export function createLog(file: string | undefined): Log {
  if (file) makePrivate(file);
  const stream = destination({ dest: file ?? STDERR, sync: true, mode: 0o600 });
  // A full disk or a closed pipe must not stop the scheduler.
  stream.on('error', () => {});
  const formatters = { level: (level: string) => ({ level }) };
  return pino({ base: undefined, timestamp: stdTimeFunctions.isoTime, formatters }, stream);
}

/** Logs what an operator would want to know about. */
export function logObservations(log: Log): Observer {
  return (observation) => {
    switch (observation.type) {
      case 'host':
        return log[observation.link === 'up' ? 'info' : 'warn'](
          { host: observation.name },
          `Host is ${observation.link}`,
        );
      case 'engine':
        return observation.trouble === undefined
          ? log.info({}, 'The engine is back')
          : log.error({ cause: observation.trouble }, 'The engine is out of reach');
      case 'status-set-aside':
        return log.warn(
          { host: observation.host, cause: observation.cause },
          'Set a status update aside',
        );
      case 'tasks-put-back':
        return log.warn(
          { tasks: observation.count },
          'More tasks were waiting than fit in memory; they are held back until others end',
        );
      case 'error':
        return log.error(
          { err: observation.error, during: observation.during },
          'Survived an error',
        );
      default:
        return undefined;
    }
  };
}
