/** A server and three agents, each in a network namespace that the test makes and removes. */
import { execFileSync, spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { CLI, eventually, isAlive, printed, workspace } from '../support/cluster.ts';

const HOSTS = ['h1', 'h2', 'h3'];
const ip = (...args: string[]) => execFileSync('ip', args);
const namespaceOf = (name: string) => `boreal-test-${process.pid}-${name}`;

function canMakeNamespaces(): boolean {
  const made = spawnSync('ip', ['netns', 'add', namespaceOf('probe')]).status === 0;
  if (made) ip('netns', 'delete', namespaceOf('probe'));
  return made;
}

/** Joins each host to the server by a link of its own, and gives the way to cut one. */
function makeNetwork() {
  const hub = namespaceOf('server');
  for (const name of ['server', ...HOSTS].map(namespaceOf)) {
    ip('netns', 'add', name);
    onTestFinished(() => void ip('netns', 'delete', name));
    ip('-n', name, 'link', 'set', 'lo', 'up');
  }
  for (const [i, host] of HOSTS.entries()) {
    const far = namespaceOf(host);
    ip('-n', hub, 'link', 'add', host, 'type', 'veth', 'peer', 'name', 'uplink', 'netns', far);
    ip('-n', hub, 'address', 'add', `10.0.${i}.1/24`, 'dev', host);
    ip('-n', far, 'address', 'add', `10.0.${i}.2/24`, 'dev', 'uplink');
    ip('-n', hub, 'link', 'set', host, 'up');
    ip('-n', far, 'link', 'set', 'uplink', 'up');
  }
  return (host: string, state: 'up' | 'down') => ip('-n', hub, 'link', 'set', host, state);
}

test('a host is cut off and healed, and exactly one copy of each instance remains', async ({
  skip,
}) => {
  if (!process.env.CI)
    skip(!canMakeNamespaces(), 'needs root and iproute2, for network namespaces');
  const setLink = makeNetwork();
  const space = workspace();
  // nsenter, as `ip netns exec` would hide the cgroup file system from the agents.
  const startIn = (name: string, ...args: string[]) =>
    space.spawnProgram('nsenter', [
      `--net=/run/netns/${namespaceOf(name)}`,
      process.execPath,
      CLI,
      ...args,
    ]);

  const dataDir = join(space.dir, 'server');
  const listen = ['--listen', '0.0.0.0:8081', '--allow-plain-http'];
  await printed(
    startIn('server', 'server', '--data-dir', dataDir, ...listen, '--host-timeout', '6s'),
    /listening/,
  );
  space.env.BOREAL_ADDR = 'http://127.0.0.1:8081';
  space.env.BOREAL_TOKEN = readFileSync(join(dataDir, 'admin.token'), 'utf8').trim();
  const counts = async (job: string) => {
    const { stdout } = await startIn('server', 'status', '--json').ended;
    return JSON.parse(stdout).jobs.find((each) => each.job.endsWith(job)).counts;
  };
  await Promise.all(
    HOSTS.map((host, i) => {
      const agentDir = join(space.dir, host);
      space.agentDirs.add(agentDir);
      const server = ['--server', `http://10.0.${i}.1:8081`, '--allow-plain-http'];
      const token = ['--token-file', join(dataDir, 'agent.token')];
      const flags = ['--data-dir', agentDir, '--name', host, '--single-user'];
      return printed(startIn(host, 'agent', ...flags, ...server, ...token), /Connected/);
    }),
  );

  // Every start leaves a line in a file that Boreal knows nothing of.
  const witness = space.file('');
  const command = `echo "$BOREAL_JOB $BOREAL_INSTANCE $BOREAL_HOST $$" >> ${witness}; exec sleep 300`;
  const starts = (job: string) =>
    readFileSync(witness, 'utf8')
      .split('\n')
      .map((line) => line.split(' '))
      .filter(([key]) => key.endsWith(job))
      .map(([, instance, host, pid]) => ({ instance: Number(instance), host, pid: Number(pid) }));
  const alive = (job: string) => starts(job).filter(({ pid }) => isAlive(pid));
  const instances = (job: string) =>
    alive(job)
      .map(({ instance }) => instance)
      .sort((a, b) => a - b);
  const job = (name: string, fields: object) => ({
    role: 'test',
    name,
    instances: 3,
    command,
    ...fields,
  });
  const jobs = space.file([
    job('replaced', {}),
    job('patient', { partition: { delay: '1h' } }),
    job('single', { atMostOne: true }),
  ]);
  expect((await startIn('server', 'run', jobs).ended).code).toBe(0);
  const [patient, single] = [alive('patient'), alive('single')];
  expect(single.map(({ host }) => host).sort()).toEqual(HOSTS);

  setLink('h2', 'down');
  await eventually(() => expect(alive('replaced')).toHaveLength(4));
  expect(await counts('patient')).toMatchObject({ running: 2, unreachable: 1 });
  // Even a restart must wait for the copy that is out of reach.
  const cutOff = single.find(({ host }) => host === 'h2');
  await startIn('server', 'restart', `single/${cutOff.instance}`, '--detach').ended;
  expect(await counts('single')).toMatchObject({ running: 2, stopping: 1 });
  expect(starts('single')).toEqual(single);

  setLink('h2', 'up');
  await eventually(async () => {
    for (const name of ['replaced', 'patient', 'single']) {
      expect(instances(name)).toEqual([0, 1, 2]);
      expect(await counts(name)).toMatchObject({ running: 3 });
    }
  });
  expect(alive('replaced').map(({ host }) => host)).not.toContain('h2');
  expect(starts('replaced')).toHaveLength(4);
  expect(starts('patient')).toEqual(patient);
  expect(starts('single')).toHaveLength(4);
  expect(isAlive(cutOff.pid)).toBe(false);
});
