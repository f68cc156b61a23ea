/** Commits, reconciliations, and the upkeep of tasks. */
import { Histogram, SIZES, WORK_MS } from './histogram.ts';
import { byLabel, counter, type Meter, zeros } from './statistic.ts';

export function upkeepCounts(): Meter {
  const illegal = counter(
    'boreal_illegal_transitions_total',
    'Changes of state that the state machine refused.',
    'scheduler_illegal_task_state_transitions',
  );
  const timedOut = counter(
    'boreal_tasks_timed_out_total',
    'Tasks given up on for staying too long in a passing state.',
    'timed_out_tasks',
  );
  const pruned = counter(
    'boreal_tasks_pruned_total',
    'Ended tasks deleted from history.',
    'tasks_pruned',
  );
  const repeats = zeros(['launch', 'kill']);
  const reconciliations = zeros(['explicit', 'implicit']);
  const commitTime = new Histogram('boreal_commit_seconds', 'Time to write one commit.', WORK_MS);
  const commitRows = new Histogram('boreal_commit_rows', 'Rows written in one commit.', SIZES);

  return {
    observe(seen) {
      if (seen.type === 'illegal-transition') illegal.value++;
      else if (seen.type === 'task-timed-out') timedOut.value++;
      else if (seen.type === 'tasks-pruned') pruned.value += seen.count;
      else if (seen.type === 'command-repeated') repeats[seen.command]++;
      else if (seen.type === 'reconciliation') reconciliations[seen.kind]++;
      else if (seen.type === 'commit') {
        commitTime.add(seen.tookMs);
        commitRows.add(seen.rows);
      }
    },
    statistics: [
      illegal,
      timedOut,
      pruned,
      commitTime,
      commitRows,
      byLabel('command', repeats, {
        name: 'boreal_commands_repeated_total',
        help: 'Launches and kills that were sent again.',
        flat: (command) => `task_${command}_retries`,
      }),
      byLabel('kind', reconciliations, {
        name: 'boreal_reconciliations_total',
        help: 'Reconciliation runs.',
        flat: (kind) => `reconciliation_${kind}_runs`,
      }),
    ],
  };
}
