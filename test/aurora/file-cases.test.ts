/** Job files, against what Aurora's own client made of them. */
import { readdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { stringify } from 'yaml';
import { specFromAurora } from '../../src/aurora/from-aurora.ts';
import { jobConfigurationOf } from '../../src/aurora/to-aurora.ts';
import { evaluate } from '../../src/aurora/evaluate.ts';
import { writeBriefly } from '../../src/client/jobfile/brief.ts';
import { readJobFiles } from '../../src/client/jobfile/job-files.ts';
import { partsOf } from '../../src/model/job.ts';
import { DEFAULT_TIERS } from '../../src/model/tiers.ts';
import { directoryWith } from '../support/files.ts';
import { needPython } from '../support/python.ts';

const ROOT = process.cwd();
const CASES = resolve('test/cases/aurora-files');

needPython();
beforeAll(() => {
  process.chdir(CASES);
  for (const name of ['USER', 'LOGNAME']) vi.stubEnv(name, 'testuser');
  vi.stubEnv('SHOP_REGION', undefined);
});
afterAll(() => process.chdir(ROOT));

/** For each kind of error: the line that it must name, and what it must say. */
const ERRORS = {
  'non-ascii-byte-string': [5, 'needs a u before its quotes'],
  'malformed-reference': [5, 'is not a reference'],
  'unbound-reference': ['\\d+', 'nothing binds'],
  'static-port-needs-dedicated': [15, 'a fixed port needs dedicated hosts'],
  'unknown-enum-value': [10, 'expected one of KILL_EXISTING'],
  'too-many-allowed-failures': [6, 'lets every instance fail'],
  'missing-required-field': [12, 'is missing'],
  'missing-resources': [13, 'has no resources'],
  'non-positive-resources': [14, 'at least 1\\*MB'],
  'wrong-type': [15, 'expected a whole number'],
  'process-order-cycle': [16, 'comes before .*break the circle'],
  'process-order-unknown-name': [17, 'names ghost'],
  'bad-process-name': [19, 'cannot name a process'],
  'bad-limit-constraint': [20, 'limit on host is not a number'],
  'reference-cycle': [21, 'leads back to itself'],
  'ambiguous-job-key': [25, 'also defined at 21-invalid-jobs.aurora:24'],
  'unknown-field': [3, 'did you mean instances'],
  'syntax-error': [2, 'syntax error'],
  'stopped-by-hook': [13, 'Stamp.pre_create_job refused'],
};
const ERRORS_WITH_NO_LINE = {
  'no-jobs': 'holds no job',
  'job-not-in-file': 'No job in the files is',
};
/** Aurora's client names the number with which it tried the reference out. */
const SUBJECTS = { '{{seeds[31337]}}': '{{seeds[' };

const UPDATE_REMARKS = {
  'conflicting-update-settings': 'update_strategy overrides',
  'pulse-interval-too-short': 'below 60',
};
/** What the flat settings give, where Aurora's client crashed. */
const STRATEGIES = {
  queue: { queueStrategy: { groupSize: 4 } },
  batch: { batchStrategy: { groupSize: 3, autopauseAfterBatch: true } },
};
/** Aurora's client let these pass, and Boreal cannot run them. */
const REFUSED = {
  mesos_appc: 'AppC',
  custom_executor: 'no executor named compose',
  duplicate_process: 'is used twice',
};

const sorted = (list) => list.map((each) => JSON.stringify(each, keysInOrder)).sort();
const keysInOrder = (_, value) =>
  value?.constructor === Object
    ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => a.localeCompare(b)))
    : value;

/** With sets, and what followed Python 2's hash order, sorted. */
function comparable(configuration, file) {
  const copy = structuredClone(configuration);
  const task = copy.taskConfig;
  for (const { constraint } of task.constraints) constraint.value?.values.sort();
  for (const set of ['resources', 'constraints', 'metadata']) task[set] = sorted(task[set]);
  const executor = task.executorConfig;
  if (executor.name !== 'AuroraExecutor') return copy;
  if (typeof executor.data === 'string') executor.data = JSON.parse(executor.data);
  const thermos = executor.data.task;
  if (file.startsWith('04')) {
    for (const list of ['processes', 'constraints']) thermos[list] = sorted(thermos[list]);
  }
  if (file.startsWith('25')) {
    const send = thermos.processes[1];
    send.cmdline = sorted(send.cmdline.split(/[ ,{}]+/));
  }
  return copy;
}

function asSent({ taskConfig: task, ...rest }) {
  const executorConfig = { ...task.executorConfig, data: JSON.stringify(task.executorConfig.data) };
  return { ...rest, taskConfig: { ...task, executorConfig } };
}

describe.each(readdirSync(CASES).filter((name) => name.endsWith('.aurora')))('%s', (file) => {
  const cases = JSON.parse(
    readFileSync(join(CASES, file.replace('aurora', 'expected.json')), 'utf8'),
  );
  let evaluated;
  const entries = () => (evaluated ??= evaluate(file, {}));

  test.each(cases.filter(({ error }) => error))('$job is refused', async ({ job, bind, error }) => {
    const refusal = await readJobFiles([file], { job: [job], bind }).catch((thrown) => thrown);
    const [line, words] = ERRORS[error.kind] ?? [];
    expect(refusal.message).toMatch(
      ERRORS_WITH_NO_LINE[error.kind] ?? new RegExp(`^${file}:${line}: .*${words}`),
    );
    if (error.subject) expect(refusal.message).toContain(SUBJECTS[error.subject] ?? error.subject);
  });

  test.each(cases.filter(({ error }) => !error))('$job', async (wanted) => {
    const options = { job: [wanted.job], bind: wanted.bind };
    const entry = (await (wanted.bind ? evaluate(file, options) : entries())).find(
      ({ key }) => key === wanted.job,
    );
    expect(entry?.fault).toBeUndefined();
    const { configuration, settings, remarks } = entry!.job!;
    const name = configuration.key!.name!;
    expect(comparable(configuration, file)).toEqual(comparable(wanted.jobConfiguration, file));
    const updateError = wanted.updateError?.kind;
    if (!updateError) expect(settings).toEqual(wanted.jobUpdateSettings);
    else if (updateError === 'client-crash')
      expect(settings?.updateStrategy).toEqual(STRATEGIES[name]);
    else expect(remarks).toEqual([expect.stringContaining(UPDATE_REMARKS[updateError])]);

    if (REFUSED[name]) return expect(readJobFiles([file], options)).rejects.toThrow(REFUSED[name]);
    const { spec } = specFromAurora(configuration, settings);
    const converted = join(
      directoryWith({ 'job.yaml': stringify(writeBriefly(spec)) }),
      'job.yaml',
    );
    expect((await readJobFiles([converted]))[0]?.spec).toEqual({ ...spec, aurora: undefined });

    // So that changing from Aurora's client to Boreal's restarts nothing.
    const sent = asSent(wanted.jobConfiguration);
    const theirs = specFromAurora(sent).spec;
    if (!file.startsWith('25')) expect(partsOf(theirs).task).toEqual(partsOf(spec).task);
    const { taskLinks: _, ...given } = sent.taskConfig;
    expect(jobConfigurationOf(theirs, DEFAULT_TIERS)).toMatchObject({ ...sent, taskConfig: given });
  });
});

test.each([
  ['02-service', 'storefront', 'storefront'],
  ['06-profiles', 'api', 'prod/api'],
  ['15-containers', 'mesos_docker', 'mesos_docker'],
])('the JSON that Aurora printed for %s is the same job', async (file, name, key) => {
  const [printed] = await readJobFiles([`inspect/${file}.${name}.json`]);
  const [written] = await readJobFiles([`${file}.aurora`], { job: [key] });
  expect({ ...printed?.spec, aurora: '' }).toEqual({ ...written?.spec, aurora: '' });
});
