/** What a Mesos agent tells its executor through variables. */
import { DAY, HOUR, MINUTE, SECOND } from '../../model/clock.ts';
import { Refusal } from '../../model/errors.ts';

const MS_IN: Readonly<Record<string, number>> = {
  ns: 1e-6,
  us: 1e-3,
  ms: 1,
  secs: SECOND,
  mins: MINUTE,
  hrs: HOUR,
  days: DAY,
  weeks: 7 * DAY,
};

export interface Environment {
  readonly url: string;
  readonly token: string | undefined;
  readonly frameworkId: string;
  readonly executorId: string;
  readonly sandbox: string;
  /** How long the agent may stay away. Zero unless the framework checkpoints. */
  readonly recoveryMs: number;
  /** An agent that has restarted kills an executor that does not subscribe again within this. */
  readonly backoffMs: number;
}

export function readEnvironment(env: NodeJS.ProcessEnv): Environment {
  const text = (name: string): string => {
    const value = env[name];
    if (value) return value;
    throw new Refusal('invalid', `${name} is not set; only a Mesos agent starts this command.`);
  };
  const durationMs = (name: string, usual?: string): number => {
    const given = env[name] ?? usual ?? text(name);
    const [, amount, unit = ''] = /^([\d.]+(?:e[+-]\d+)?)([a-z]+)$/.exec(given) ?? [];
    const ms = Number(amount) * Number(MS_IN[unit]);
    if (ms >= 0) return ms;
    throw new Refusal('invalid', `${name} is ${JSON.stringify(given)}; write it like 15mins.`);
  };
  const checkpoints = ['1', 'true'].includes(env.MESOS_CHECKPOINT ?? '');
  return {
    url: `http://${text('MESOS_AGENT_ENDPOINT')}/api/v1/executor`,
    token: env.MESOS_EXECUTOR_AUTHENTICATION_TOKEN,
    frameworkId: text('MESOS_FRAMEWORK_ID'),
    executorId: text('MESOS_EXECUTOR_ID'),
    sandbox: text('MESOS_SANDBOX'),
    recoveryMs: checkpoints ? durationMs('MESOS_RECOVERY_TIMEOUT') : 0,
    backoffMs: durationMs('MESOS_SUBSCRIPTION_BACKOFF_MAX', '2secs'),
  };
}
