/** Hosts, tries at placement, and the vetoes of tries that found no host. */
import { type ClusterView, RULES } from '../../scheduler/index.ts';
import { Histogram, timer, WORK_MS } from './histogram.ts';
import { alias, byLabel, counter, type Meter, reading, zeros } from './statistic.ts';

export function placementCounts({ ledger, tables }: ClusterView): Meter {
  const groups = zeros(['STATIC', 'DYNAMIC', 'MIXED']);
  const codes = zeros(RULES.map(({ code }) => code));
  const tried = counter(
    'boreal_placement_attempts_total',
    'Tasks for which a host was sought.',
    'schedule_attempts_fired',
  );
  const unplaced = counter(
    'boreal_placement_misses_total',
    'Tasks for which a host was sought and not found.',
    'schedule_attempts_no_match',
  );
  const tested = counter(
    'boreal_placement_hosts_tested_total',
    'Hosts considered, once for each turn of a group.',
    'veto_evaluated_offers',
  );
  const turns = new Histogram(
    'boreal_placement_turn_seconds',
    "Time for one group's turn at placement.",
    WORK_MS,
  );
  const flat = (word: string): string => `scheduling_veto_${word.toLowerCase()}`;

  return {
    observe(seen) {
      if (seen.type === 'placement') {
        tried.value += seen.tried;
        unplaced.value += seen.tried - seen.placed;
        tested.value += seen.hostsTested;
        turns.add(seen.tookMs);
      } else if (seen.type === 'vetoes') {
        for (const [group, count] of seen.groups) if (group !== 'EMPTY') groups[group] += count;
        for (const [code, count] of seen.codes) codes[code] += count;
      }
    },
    statistics: [
      tried,
      unplaced,
      tested,
      turns,
      timer('task_schedule_attempt', turns),
      timer('assigner_maybe_assign', turns),
      byLabel('group', groups, {
        name: 'boreal_vetoed_hosts_total',
        help: 'Hosts ruled out in passes that found none, by the group of their vetoes.',
        flat,
      }),
      byLabel('code', codes, {
        name: 'boreal_vetoes_total',
        help: 'Single vetoes in passes that found no host.',
        flat,
      }),
      byLabel('link', ledger.links, {
        name: 'boreal_hosts',
        help: 'Hosts that are connected (up), not connected (down) or given up on (lost).',
        flat: (link) => `hosts_${link}`,
      }),
      reading(
        'boreal_hosts_unhealthy',
        'Connected hosts that cannot start tasks, and so take none.',
        () =>
          tables.hosts.all().filter(({ name, fault }) => fault && ledger.host(name)?.link === 'up')
            .length,
        'hosts_unhealthy',
      ),
      alias('outstanding_offers', () => ledger.links.up),
      reading('boreal_jobs', 'Stored jobs.', () => tables.jobs.size, 'jobs'),
      reading(
        'boreal_restore_unsettled',
        '1 from a restore until "boreal backup settle" has ended it.',
        () => tables.restores.size,
        'restore_unsettled',
      ),
    ],
  };
}
