/** Every page of the web console on a large cluster, each opened in a browser with an empty cache. */
import type { Browser, BrowserContextOptions } from 'playwright-core';
import type { JobInput } from '../../src/model/job.ts';
import type { TaskPage } from '../../src/protocol/rest.ts';
import type { SignInCode } from '../../src/protocol/sessions.ts';
import { launchChromium } from '../../test/support/chromium.ts';
import { type BenchCluster, pathOf, withCluster } from '../cluster.ts';
import { type Figures, seconds, services } from '../measure.ts';
import { sleep } from '../peers/common.mjs';

const HOSTS = 10_000;
const TASKS = 200_000;
const SMALL_JOB = 100;

/** Each page's path, and something that only its loaded data puts there. */
type Pages = Record<string, readonly [path: string, selector: string]>;

/** Half of the tasks are in one job, which is being updated. Another job cannot be placed. */
async function populate(cluster: BenchCluster): Promise<Pages> {
  const resources = { cpu: 1, ram: '2GiB' };
  const update = { batchSize: 100, watch: '1h' };
  const big = {
    role: 'bench',
    name: 'big',
    command: 'serve',
    instances: TASKS / 2,
    resources,
    update,
  };
  const small = (i: number): Partial<JobInput> => ({
    role: `team-${i % 100}`,
    instances: SMALL_JOB,
    resources,
  });
  await cluster.startServer();
  await cluster.simulateHosts(HOSTS);
  await cluster.submit([big, ...services('web', TASKS / 2 / SMALL_JOB, small)]);
  await cluster.untilCount(['RUNNING'], TASKS);
  await cluster.submit([
    { ...big, command: 'serve again' },
    { role: 'bench', name: 'stuck', command: 'serve', instances: 50, resources: { cpu: 64 } },
  ]);
  await cluster.untilCluster(
    'the first batch',
    ({ tasks }) => tasks.KILLED === update.batchSize && tasks.RUNNING === TASKS,
  );

  const [task] = (await cluster.api.get<TaskPage>('/v1/tasks?status=RUNNING&limit=1')).tasks;
  const job = pathOf(big).replace('/v1', '');
  return {
    overview: ['/', '[role=option]'],
    jobs: ['/jobs', 'tbody tr'],
    'jobs by state': ['/jobs?state=running', 'tbody tr'],
    'job of 100,000': [job, '[role=option]'],
    'pending job': ['/jobs/bench/devel/stuck', '.funnel'],
    instance: [`${job}/99999`, '.timeline'],
    task: [`/tasks/${task!.id}?tab=history`, 'tbody tr'],
    queue: ['/queue', 'tbody tr'],
    updates: ['/updates', 'tbody tr'],
    update: ['/updates/1', 'tbody tr'],
    hosts: ['/hosts', 'tbody tr'],
    'hosts by attribute': ['/hosts?q=rack-7', 'tbody tr'],
    host: [`/hosts/${task!.host}`, 'tbody tr'],
    roles: ['/roles', 'tbody tr'],
    role: ['/roles/team-1', 'tbody tr'],
  };
}

async function signIn(browser: Browser, cluster: BenchCluster): Promise<BrowserContextOptions> {
  const answer = await cluster.api.send('POST', '/v1/session/codes', {});
  const { code }: SignInCode = JSON.parse(String(answer));
  const page = await browser.newPage();
  await page.goto(`${cluster.url}/sign-in#code=${code}`);
  await page.getByRole('heading', { name: 'Overview' }).waitFor();
  const storageState = await page.context().storageState();
  await page.close();
  return { baseURL: cluster.url, storageState };
}

/** Usable means that its data is drawn, and that nothing on it is still loading. */
async function open(
  browser: Browser,
  options: BrowserContextOptions,
  [path, selector]: Pages[string],
): Promise<{ took: number; apiKiB: number }> {
  const page = await browser.newPage(options);
  const took = await seconds(async () => {
    await page.goto(path, { waitUntil: 'commit' });
    await page.locator(`main:not(:has([aria-busy])) ${selector}`).first().waitFor();
  });
  const bytes = await page.evaluate(() =>
    performance
      .getEntries()
      .filter(({ name }) => name.includes('/v1/'))
      .reduce(
        (sum, entry) => sum + ('decodedBodySize' in entry ? Number(entry.decodedBodySize) : 0),
        0,
      ),
  );
  await page.close();
  return { took, apiKiB: bytes / 1024 };
}

export function consolePages(): Promise<Figures> {
  return withCluster(async (cluster) => {
    const browser = await launchChromium();
    let isBrowsing = true;
    try {
      const pages = await populate(cluster);
      const options = await signIn(browser, cluster);
      let longestWaitMs = 0;
      // How long another caller can be kept waiting by what the pages ask for.
      const probe = async (): Promise<void> => {
        for (; isBrowsing; await sleep(10)) {
          const took = await seconds(() => cluster.api.get('/health'));
          longestWaitMs = Math.max(longestWaitMs, 1000 * took);
        }
      };
      const figures: Figures = {};
      const browse = async (): Promise<void> => {
        let mostApiKiB = 0;
        for (const [name, page] of Object.entries(pages)) {
          const { took, apiKiB } = await open(browser, options, page);
          figures[`${name} (s)`] = took;
          mostApiKiB = Math.max(mostApiKiB, apiKiB);
        }
        figures['slowest page (s)'] = Math.max(...Object.values(figures));
        figures['most data for one page (KiB)'] = mostApiKiB;
      };
      await Promise.all([probe(), browse().finally(() => (isBrowsing = false))]);
      return { ...figures, 'longest wait of another request (ms)': longestWaitMs };
    } finally {
      await browser.close();
    }
  });
}
