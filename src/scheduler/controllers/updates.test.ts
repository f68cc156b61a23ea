import { describe, expect, test } from 'vitest';
import {
  CRASHES,
  outcome,
  releases,
  roll,
  steer,
  updateOf,
  watchTurns,
  web,
} from '../../../test/simulation/changing.ts';
import { simulate } from '../../../test/simulation/cluster.ts';
import { running } from '../../../test/simulation/telling.ts';
import { HOUR, MINUTE, SECOND } from '../../model/clock.ts';
import { parseRanges } from '../../model/ranges.ts';
import { restartJob, stopJob } from './changes.ts';
import { pauseUpdate, pulseUpdate, resumeUpdate, rollBack } from './update-control.ts';

describe('what an update touches', () => {
  test('nothing, if the job is new, the same, or differs only in its count or its policy', async () => {
    const cluster = await simulate();
    const env = { A: '1', B: '2' };
    const results = [
      web(1, { instances: 2, env }),
      web(1, { env: { B: '2', A: '1' }, instances: 2, resources: { cpu: '100m' } }),
      web(1, { instances: 4, env }),
      web(1, { instances: 3, env, sla: { count: 2 }, update: { batchSize: 2 } }),
    ].map((job) => roll(cluster, job).result);
    expect(results).toEqual(['created', 'unchanged', 'changed', 'changed']);
    expect(cluster.state.tables.updates.size).toBe(0);
    expect([releases(cluster), cluster.launchCount('web')]).toEqual(['1 1 1', 4]);
  });

  test('the added, the changed and the removed, in that order', async () => {
    const cluster = await running(web(1, { instances: 6 }));
    cluster.change('web', stopJob, parseRanges('2,4'));
    const turns = watchTurns(cluster);
    cluster.deploy(web(2, { instances: 4 }));
    cluster.until(() => turns.length === 5 && releases(cluster) === '2 2 2 2');
    expect(turns.flat()).toEqual([2, 0, 1, 3, 5]);
  });

  test('a rollback goes in reverse, kills what was added and brings back what was removed', async () => {
    const cluster = await running(web(1, { instances: 6, env: { STOP_MS: '5000' } }));
    cluster.change('web', stopJob, parseRanges('2,4'));
    roll(cluster, web(2, { instances: 4 }));
    cluster.until(() => cluster.task('web', 5).status === 'KILLING');
    const turns = watchTurns(cluster);
    steer(cluster, rollBack);
    expect(outcome(cluster)).toBe('ROLLED_BACK');
    expect(turns.flat()).toEqual([5, 3, 1, 0, 2]);
    expect(releases(cluster)).toBe('1 1 - 1 - 1');
  });

  test('a canary leaves the rest alone, even beyond the count, and the full update skips it', async () => {
    const cluster = await running(web(1, { instances: 5 }));
    roll(cluster, web(2, { instances: 4 }), '1-2');
    expect([outcome(cluster), releases(cluster)]).toEqual(['ROLLED_FORWARD', '1 2 2 1 1']);
    const turns = watchTurns(cluster);
    roll(cluster, web(2, { instances: 4 }));
    expect([outcome(cluster), releases(cluster)]).toEqual(['ROLLED_FORWARD', '2 2 2 2']);
    expect(turns.flat()).toEqual([0, 3, 4]);
  });

  test('a rollback gives each instance its own old configuration', async () => {
    const cluster = await running(web(1, { instances: 3 }));
    roll(cluster, web(2, { instances: 3 }), '1');
    outcome(cluster);
    roll(cluster, web(3, { instances: 3, update: { batchSize: 3 }, ...CRASHES }));
    expect([outcome(cluster), releases(cluster)]).toEqual(['ROLLED_BACK', '1 2 1']);
  });

  test('a canary must be an instance of a job that stays a service', async () => {
    const cluster = await running(web(1, { instances: 2 }));
    expect(() => roll(cluster, web(2, { instances: 3 }), '2-4')).toThrow(
      'www/devel/web has no instance 3-4; choose from 0-2.',
    );
    expect(() => roll(cluster, web(2, { kind: 'batch' }), '0')).toThrow('has no canaries');
    roll(cluster, web(2, { kind: 'batch', instances: 2 }));
    expect(() => roll(cluster, web(3, { instances: 2 }), '0')).toThrow('in part; apply all of it');
  });
});

describe('strategies', () => {
  test.for([
    [{}, '0 1 2 3 4 5 6 7'],
    [{ strategy: 'batch', batchSize: 3 }, '0,1,2 3,4,5 6,7'],
    [{ batchSize: [1, 2, 3] }, '0 1,2 3,4,5 6,7'],
    [{ batchSize: [2, 1] }, '0,1 2 3 4 5 6 7'],
  ])('%j takes %s, and a rollback the same backwards', async ([update, groups]) => {
    const cluster = await running(web(1, { instances: 8 }));
    const turns = watchTurns(cluster);
    roll(cluster, web(2, { instances: 8, update }));
    cluster.until(() => releases(cluster) === '2 2 2 2 2 2 2 2');
    expect(turns.splice(0).join(' ')).toBe(groups);
    steer(cluster, rollBack);
    expect(outcome(cluster)).toBe('ROLLED_BACK');
    expect(turns.join(' ')).toBe(groups.split('').toReversed().join(''));
  });

  test.for([
    ['queue', '2 2 2 2'],
    ['batch', '2 2 1 1'],
  ])('with one instance stuck, a %s of two reaches %s', async ([strategy, reached]) => {
    const cluster = await running(web(1, { instances: 4 }));
    roll(cluster, web(2, { instances: 4, update: { strategy, batchSize: 2 } }));
    cluster.host('host-0').setReady(cluster.task('web', 0).id, false);
    cluster.advance(MINUTE);
    expect(releases(cluster)).toBe(reached);
  });

  test('a batch larger than one turn of the updater is still one batch', async () => {
    const job = { instances: 260, resources: { cpu: 0.01, ram: '1MiB' } };
    const cluster = await running(web(1, job));
    roll(cluster, web(2, { ...job, update: { batchSize: 250, autopause: true } }));
    cluster.advance(HOUR);
    expect(updateOf(cluster).passed).toEqual(parseRanges('0-249'));
  });

  test('autopause stops after each batch but the last, and never on the way back', async () => {
    const cluster = await running(web(1, { instances: 4 }));
    const update = { batchSize: [1, 2], autopause: true };
    roll(cluster, web(2, { instances: 4, update }));
    for (const reached of ['2 1 1 1', '2 2 2 1']) {
      cluster.advance(HOUR);
      expect(releases(cluster)).toBe(reached);
      expect(updateOf(cluster).events.at(-1).message).toBe('Update auto paused');
      steer(cluster, resumeUpdate);
    }
    expect(outcome(cluster)).toBe('ROLLED_FORWARD');

    roll(cluster, web(3, { instances: 4, update }));
    cluster.advance(HOUR);
    steer(cluster, resumeUpdate);
    steer(cluster, rollBack);
    expect([outcome(cluster), releases(cluster)]).toEqual(['ROLLED_BACK', '2 2 2 2']);
  });

  test('a restart is paced in the same way, and can be of some instances', async () => {
    const cluster = await running(web(1, { instances: 5, update: { batchSize: [1, 2] } }));
    const turns = watchTurns(cluster);
    cluster.change('web', restartJob, parseRanges('1-4'));
    expect(cluster.until(() => updateOf(cluster).status === 'ROLLED_FORWARD')).toBeGreaterThan(
      30_000,
    );
    expect([turns.join(' '), cluster.launchCount('web')]).toEqual(['1 2,3 4', 9]);
  });

  test('the rows written for each instance do not grow with the job', async () => {
    const bytesEach = async (instances) => {
      const job = { instances, resources: { cpu: 0.01, ram: '1MiB' }, update: { watch: '0s' } };
      const cluster = await running(web(1, job));
      let bytes = 0;
      cluster.disk.onWritten = (changes) => {
        bytes += changes.flatMap(({ put }) => put.data).join('').length;
      };
      roll(cluster, web(2, job));
      outcome(cluster);
      return bytes / instances;
    };
    expect(await bytesEach(200)).toBeLessThan(1.1 * (await bytesEach(20)));
  });
});

describe('pulses', () => {
  async function gated() {
    const cluster = await running(web(1, { instances: 3 }));
    roll(cluster, web(2, { instances: 3, update: { pulse: '1m', watch: '100s' } }));
    return cluster;
  }

  test('nothing moves before the first, and one that is late shows at once', async () => {
    const cluster = await gated();
    cluster.advance(HOUR);
    expect(releases(cluster)).toBe('1 1 1');
    expect(steer(cluster, pulseUpdate)).toBe('ROLLING_FORWARD');
    const tookMs = cluster.until(() => updateOf(cluster).status === 'ROLL_FORWARD_AWAITING_PULSE');
    expect(tookMs / SECOND).toBeCloseTo(60, 0);
    cluster.advance(HOUR);
    expect(releases(cluster)).toBe('2 1 1');
  });

  test('one during a pause is remembered, but does not resume', async () => {
    const cluster = await gated();
    const ask = (...actions) => actions.map((action) => steer(cluster, action));
    expect(ask(pauseUpdate, resumeUpdate, pauseUpdate, pulseUpdate, resumeUpdate)).toEqual([
      'ROLL_FORWARD_PAUSED',
      'ROLL_FORWARD_AWAITING_PULSE',
      'ROLL_FORWARD_PAUSED',
      'ROLL_FORWARD_PAUSED',
      'ROLLING_FORWARD',
    ]);
  });

  test('a new server grants one interval, but does not wake an update that was waiting', async () => {
    const cluster = await gated();
    steer(cluster, pulseUpdate);
    await cluster.crash({ downMs: HOUR });
    const tookMs = cluster.until(() => updateOf(cluster).status !== 'ROLLING_FORWARD');
    expect(tookMs).toBe(MINUTE);
    cluster.settle();
    await cluster.crash();
    cluster.settle();
    expect(updateOf(cluster).status).toBe('ROLL_FORWARD_AWAITING_PULSE');
  });

  test('a rollback needs them too, and one that comes after the end is told so', async () => {
    const cluster = await gated();
    steer(cluster, pulseUpdate);
    steer(cluster, rollBack);
    cluster.advance(HOUR);
    expect(updateOf(cluster).status).toBe('ROLL_BACK_AWAITING_PULSE');
    steer(cluster, pulseUpdate);
    expect(steer(cluster, pulseUpdate)).toBe('ROLLED_BACK');
  });

  test('one for an update that takes none is refused', async () => {
    const cluster = await running(web(1));
    roll(cluster, web(2));
    expect(() => steer(cluster, pulseUpdate)).toThrow('takes no pulses; set update.pulse');
  });
});
