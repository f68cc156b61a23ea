/** Gangs of real processes, over two agents. */
import { expect, test } from 'vitest';
import { eventually, startCluster } from '../support/cluster.ts';
import { job, refused, said } from '../support/commands.ts';

const APART = { kind: 'batch', gang: true, instances: 2, constraints: { host: 'limit:1' } };

/** Both agents are on this machine, so each has ports of its own. */
async function twoAgents() {
  const cluster = await startCluster({ agentArgs: ['--ports', '21000-21499'] });
  await cluster.startAgent('h2', '--ports', '21500-21999');
  return cluster;
}

test('the members of the example find each other', async () => {
  const { boreal } = await twoAgents();
  await boreal('run', '--detach', 'examples/gang.yaml');
  expect(await boreal('wait', 'sum')).toMatchObject(said(0, '3 finished'));
  expect(await boreal('logs', 'sum/0')).toMatchObject(said(0, '3 ranks add up to 3'));
});

test('when a member is killed all start again, and once attempts run out status names it', async () => {
  const { boreal, file, tasks } = await twoAgents();
  const command = 'echo "$$ $RANK/$WORLD_SIZE $BOREAL_PEERS $MASTER_PORT"; exec sleep 600';
  await boreal('run', '--detach', file(job('train', { ...APART, command, maxFailures: 2 })));

  /** Waits for an attempt to run, and kills the process of one of its members. */
  async function killInAttempt(attempt: number, rank: number): Promise<void> {
    const lines = await eventually(async () => {
      const members = (await tasks()).slice(2 * (attempt - 1));
      expect(members.map(({ status }) => status)).toEqual(['RUNNING', 'RUNNING']);
      const logs = await Promise.all(members.map(({ id }) => boreal('logs', id)));
      const words = logs.map(({ stdout }) => stdout.trim().split(' '));
      expect(words.map((each) => each[1])).toEqual(['0/2', '1/2']);
      return words;
    });
    expect(lines[0]!.slice(2)).toEqual(['127.0.0.1,127.0.0.1', expect.stringMatching(/^21\d{3}$/)]);
    expect(lines[1]!.slice(2)).toEqual(lines[0]!.slice(2));
    process.kill(Number(lines[rank]![0]), 'SIGKILL');
  }

  await killInAttempt(1, 0);
  expect(await boreal('restart', 'train/1')).toMatchObject(refused('restart all of it'));
  await killInAttempt(2, 1);
  expect(await boreal('wait', 'train')).toMatchObject(said(1, 'Instance 1 failed: '));
  const ends = (await tasks()).map(({ status }) => status);
  expect(ends).toEqual(['FAILED', 'KILLED', 'KILLED', 'FAILED']);
  expect(await boreal('status', 'train')).toMatchObject(
    said(0, /2 failed\n.*batch, gang, .*\n.*2 failed attempts.*Instance 1 failed: .*SIGKILL/),
  );
});
