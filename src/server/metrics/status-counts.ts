/** Status updates, from their arrival to their commit. */
import { ensure, tally } from '../../model/maps.ts';
import {
  REASON_DISK,
  REASON_MEMORY,
  STATUS_ORIGINS,
  type StatusUpdate,
} from '../../model/status.ts';
import type { AppliedStatus, Observer, Scheduler } from '../../scheduler/index.ts';
import { Histogram, SIZES, timer, WAIT_MS, WORK_MS } from './histogram.ts';
import { alias, counter, labelled, type Meter, reading } from './statistic.ts';

/** Hosts may report any reason, so their number is bounded. Mesos has about forty. */
const MAX_REASONS = 64;
const OTHER_REASON = 'REASON_OTHER';

export function statusCounts(scheduler: Scheduler): Meter {
  const { clock } = scheduler.cluster;
  // These two start at zero so that an alert sees the first.
  const reasons = new Map([REASON_MEMORY, REASON_DISK].map((reason) => [reason, 0]));
  const results = new Map<string, Map<string, number>>();
  const bounded = (reason: string): string =>
    reasons.has(reason) || reasons.size < MAX_REASONS ? reason : OTHER_REASON;

  const counters = {
    received: counter(
      'boreal_status_updates_received_total',
      'Status updates received.',
      'scheduler_status_update',
    ),
    lost: counter('boreal_status_updates_lost_task_total', 'Status updates that said TASK_LOST.'),
    refused: counter(
      'boreal_launches_refused_total',
      'Launches that a host refused.',
      'assigner_launch_failures',
    ),
    setAside: counter(
      'boreal_status_updates_set_aside_total',
      'Status updates that made no sense.',
      'status_updates_set_aside',
    ),
    dropped: counter(
      'boreal_status_updates_dropped_total',
      'Status updates turned away by a full queue. Their hosts repeat them.',
      'status_updates_dropped',
    ),
  };
  const histograms = {
    delay: new Histogram(
      'boreal_status_delivery_delay_seconds',
      "Time from an event, by its host's clock, to the arrival of its update.",
      WAIT_MS,
    ),
    size: new Histogram('boreal_status_batch_size', 'Status updates applied together.', SIZES),
    wait: new Histogram(
      'boreal_status_queue_wait_seconds',
      'Time for which the oldest update of a batch was queued.',
      WAIT_MS,
    ),
    took: new Histogram(
      'boreal_status_apply_seconds',
      'Time to apply one status update, averaged over its batch.',
      [0.01, ...WORK_MS],
    ),
  };

  // Only /vars tells the sources apart.
  const bySource = new Map(
    STATUS_ORIGINS.map((source) => [source, { lost: 0, delay: new Histogram(source, '', []) }]),
  );

  function received(updates: readonly StatusUpdate[]): void {
    const nowMs = clock.now();
    counters.received.value += updates.length;
    for (const { state, reason, source = 'SOURCE_AGENT', atMs = nowMs } of updates) {
      const ofSource = bySource.get(source)!;
      if (reason) tally(reasons, bounded(reason));
      if (state === 'TASK_LOST') {
        counters.lost.value++;
        ofSource.lost++;
      }
      if (atMs >= nowMs) continue;
      histograms.delay.add(nowMs - atMs);
      ofSource.delay.add(nowMs - atMs);
    }
  }

  function applied(batch: readonly AppliedStatus[]): void {
    for (const { update, result } of batch) {
      if (update.state === 'TASK_DROPPED' && result === 'SUCCESS') counters.refused.value++;
      if (!update.reason) continue;
      const ofReason = ensure(results, bounded(update.reason), () => new Map<string, number>());
      tally(ofReason, result);
    }
  }

  const observe: Observer = (seen) => {
    if (seen.type === 'statuses-received') received(seen.updates);
    else if (seen.type === 'status-set-aside') counters.setAside.value++;
    else if (seen.type === 'statuses-dropped') counters.dropped.value += seen.count;
    else if (seen.type === 'statuses-applied' && seen.batch.length > 0) {
      const { length } = seen.batch;
      applied(seen.batch);
      histograms.size.add(length);
      histograms.wait.add(Math.max(0, seen.waitedMs));
      histograms.took.add(seen.tookMs / length, length);
    }
  };

  return {
    observe,
    statistics: [
      ...Object.values(counters),
      ...Object.values(histograms),
      timer('scheduler_status_update', histograms.took),
      ...[...bySource].flatMap(([source, counts]) => [
        alias(`task_lost_${source}`, () => counts.lost),
        timer(`task_delivery_delay_${source}_requests`, counts.delay, 'micros'),
      ]),
      reading(
        'boreal_status_updates_queued',
        'Status updates waiting to be applied.',
        () => scheduler.queuedStatuses(),
        'status_updates_queue_size',
      ),
      labelled({
        name: 'boreal_status_reasons_total',
        help: 'Status updates received with each reason.',
        read: () => [...reasons].map(([reason, count]) => [{ reason }, count]),
        flat: ({ reason }) => `task_exit_${reason}`,
      }),
      labelled({
        name: 'boreal_status_results_total',
        help: 'Applied status updates that had a reason, by their result.',
        read: () =>
          [...results].flatMap(([reason, counts]) =>
            [...counts].map(([result, count]) => [{ reason, result }, count] as const),
          ),
        flat: ({ reason, result }) => `status_update_${reason}_${result}`,
      }),
    ],
  };
}
