/** The worst requests for Aurora's pages, and for each of its methods. */
import { hostName } from '../peers/common.mjs';
import type { Cases, Request } from './cases.ts';
import { junk, keyed, MANY, many } from './inputs.ts';
import { placeOneTask } from './rest-cases.ts';
import type { Site } from './site.ts';

const keyOf = (name: string, role = 'hostile'): object => ({ role, environment: 'devel', name });
const HUGE = keyOf('huge', 'huge');
const RESOURCES = [{ numCpus: 1000 }, { ramMb: 1 }, { diskMb: 1 }];
const PROCESS = { name: 'main', cmdline: 'serve' };

function task(name: string, payload: object = {}, fields: object = {}): object {
  const data = JSON.stringify({ task: { processes: [PROCESS] }, ...payload });
  return {
    job: keyOf(name),
    resources: RESOURCES,
    executorConfig: { name: 'AuroraExecutor', data },
    ...fields,
  };
}

const costlyTasks = (name: string, fields: object = {}): object[] => [
  task(name, { task: { processes: many(120_000, () => ({})) } }, fields),
  task(name, { unknown: many(190_000, () => null) }, fields),
  task(
    name,
    {
      task: {
        processes: [PROCESS],
        constraints: many(150, () => ({ order: many(1000, () => 'a') })),
      },
    },
    fields,
  ),
  task(
    name,
    { task: { processes: [{ name: 'main', cmdline: '{{mesos.instance}}'.repeat(50_000) }] } },
    fields,
  ),
  task(name, {}, { ...fields, metadata: many(120_000, () => ({})) }),
  task(name, {}, { ...fields, metadata: many(13_000, (i) => ({ key: `${i}`, value: '' })) }),
  task(
    name,
    {},
    {
      ...fields,
      resources: [...RESOURCES, ...many(1000, (i) => ({ namedPort: `${'p'.repeat(70)}${i}` }))],
    },
  ),
];

const jobs =
  (argument: string, name: string, fields: object = {}) =>
  (): object[] =>
    costlyTasks(name).map((taskConfig) => ({
      [argument]: { key: keyOf(name), instanceCount: 1, taskConfig, ...fields },
    }));
const updates = (): object[] =>
  costlyTasks('updated', { isService: true }).map((taskConfig) => ({
    request: { taskConfig, instanceCount: 1, settings: {} },
  }));
const queries = (): object[] =>
  [
    { limit: 250_000 },
    { jobKeys: [keyOf('largest')] },
    { taskIds: many(MANY, String) },
    { jobKeys: many(50_000, (i) => keyOf(`${i}`)) },
  ].map((query) => ({ query }));
const ofUpdate = ({ update }: Site): object[] => [
  { key: { job: keyOf('running'), id: `${update}` } },
];
const allHosts = ({ hosts }: Site): object[] => [
  { hosts: { hostNames: many(20 * hosts, hostName) } },
];
const oneHost = (): object[] => [{ hosts: { hostNames: [hostName(1), ...many(MANY, String)] } }];
const none = (): object[] => [{}];
const everyOther = (): number[] => many(MANY, (i) => 2 * i);

type Calls = Record<string, (site: Site) => object[] | Promise<object[]>>;

const CALLS: Calls = {
  getRoleSummary: none,
  getJobSummary: none,
  getJobs: none,
  getTierConfigs: none,
  getQuota: () => [{ ownerRole: 'huge' }],
  getTasksStatus: queries,
  getTasksWithoutConfigs: queries,
  async getPendingReason(site) {
    await placeOneTask(site);
    return queries();
  },
  getConfigSummary: () => [{ job: HUGE }, { job: keyOf('largest') }],
  getJobUpdateSummaries: () => [{ jobUpdateQuery: {} }],
  getJobUpdateDetails: () => [{ query: {} }],
  getJobUpdateDiff: () => [
    ...updates(),
    { request: { taskConfig: task('huge', {}, { job: HUGE }), instanceCount: 1 } },
  ],
  populateJobConfig: jobs('description', 'populated'),
  createJob: jobs('description', 'created'),
  scheduleCronJob: jobs('description', 'scheduled', { cronSchedule: '0 0 1 * +1#5' }),
  replaceCronTemplate: jobs('config', 'nightly', { cronSchedule: '0 0 31 2 *' }),
  startCronJob: () => [{ job: keyOf('nightly') }],
  descheduleCronJob: () => [{ job: keyOf('nightly') }],
  startJobUpdate: updates,
  pauseJobUpdate: ofUpdate,
  resumeJobUpdate: ofUpdate,
  pulseJobUpdate: ofUpdate,
  rollbackJobUpdate: ofUpdate,
  abortJobUpdate: ofUpdate,
  restartShards: () => [{ job: HUGE, shardIds: everyOther() }],
  killTasks: () => [{ job: HUGE, instances: everyOther() }],
  addInstances: () => [{ key: { jobKey: keyOf('largest'), instanceId: 0 }, count: 999_999 }],
};

const ADMIN_CALLS: Calls = {
  setQuota: () => [
    { ownerRole: 'huge', quota: { resources: many(120_000, () => ({ numCpus: 1 })) } },
  ],
  forceTaskState: ({ task: taskId }) => [{ taskId, status: 'LOST' }],
  startMaintenance: allHosts,
  maintenanceStatus: allHosts,
  drainHosts: oneHost,
  slaDrainHosts: oneHost,
  endMaintenance: allHosts,
  snapshot: none,
  triggerExplicitTaskReconciliation: () => [{ settings: { batchSize: 2 ** 31 - 1 } }],
  triggerImplicitTaskReconciliation: none,
  pruneTasks: queries,
  listBackups: none,
  performBackup: none,
  // With nothing staged these are refused. A recovery ends the term, and /health with it, by design.
  stageRecovery: () => [{ backupId: 'x'.repeat(4_000_000) }],
  queryRecovery: queries,
  deleteRecoveryTasks: queries,
  commitRecovery: none,
  unloadRecovery: none,
};

function casesOf(calls: Calls, as: Request['as']): Cases {
  return Object.fromEntries(
    Object.entries(calls).map(([method, bodies]) => [
      `aurora ${method}`,
      async (site: Site) =>
        (await bodies(site)).map((body) => ({
          path: `POST /apibeta/${method}`,
          body,
          as,
          copies: 3,
        })),
    ]),
  );
}

const MNAME = '/mname/:role/:environment/:name/:instance';

export const AURORA_CASES: Cases = {
  ...Object.fromEntries(
    ['offers', 'maintenance', 'quotas', 'cron', 'tiers', 'state'].map((page) => [
      `GET /${page}`,
      () => [{}],
    ]),
  ),
  'GET /pendingtasks': async (site) => {
    await placeOneTask(site);
    // With more than 250,000 waiting, it says to ask for less.
    return [{ statuses: [200, 400] }];
  },
  [`GET ${MNAME}`]: () => [{ path: '/mname/hostile/devel/running/1', statuses: [307, 404] }],
  [`GET ${MNAME}/*`]: () => [
    { path: `/mname/hostile/devel/running/1/${'x/'.repeat(7000)}`, statuses: [307, 404] },
  ],
  'POST /apibeta/:method': () =>
    junk().map((body) => ({ path: '/apibeta/getJobs', body, statuses: [400], copies: 2 })),
  'POST /api': () => [
    ...junk().map((body) => ({ body, statuses: [400], copies: 2 })),
    { body: [1, 'getJobs', 1, 1, keyed(100, () => keyed(2000, () => 1))] },
    { body: [1, 'getTasksStatus', 1, 1, { 1: { rec: { 13: { i32: 250_000 } } } }], copies: 3 },
  ],
  ...casesOf(CALLS, 'hostile'),
  ...casesOf(ADMIN_CALLS, 'admin'),
};
