import { expect, test } from 'vitest';
import { readEnvironment } from './environment.ts';

const given = {
  MESOS_AGENT_ENDPOINT: '127.0.0.1:5051',
  MESOS_FRAMEWORK_ID: 'f',
  MESOS_EXECUTOR_ID: 'e',
  MESOS_SANDBOX: '/sandbox',
  MESOS_CHECKPOINT: '1',
};
const recovering = (within?: string) =>
  readEnvironment({ ...given, MESOS_RECOVERY_TIMEOUT: within });

test("durations are read in Mesos' units", () => {
  const texts = ['15mins', '1.5secs', '250ms', '2hrs', '1weeks', '1e+06ns'];
  const ms = [900_000, 1500, 250, 7_200_000, 604_800_000, 1];
  expect(texts.map((text) => recovering(text).recoveryMs)).toEqual(ms);
});

test('without checkpointing the agent is not waited for', () => {
  expect(readEnvironment({ ...given, MESOS_CHECKPOINT: '0' }).recoveryMs).toBe(0);
});

test('what is missing or unreadable is named', () => {
  expect(() => readEnvironment({})).toThrow('MESOS_AGENT_ENDPOINT is not set; only a Mesos agent');
  expect(() => recovering()).toThrow('MESOS_RECOVERY_TIMEOUT is not set');
  expect(() => recovering('15m')).toThrow('MESOS_RECOVERY_TIMEOUT is "15m"; write it like 15mins');
});
