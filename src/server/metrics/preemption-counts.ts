/** The preemptor's searches and claims: in all, by class of tier, and by job. */
import type { Config } from '../../model/task.ts';
import { isProduction } from '../../model/tiers.ts';
import type { Observer, Scheduler } from '../../scheduler/index.ts';
import { Histogram, timer, WORK_MS } from './histogram.ts';
import { type Bound, Named } from './named.ts';
import {
  alias,
  byLabel,
  counter,
  jobLabels,
  labelled,
  type Meter,
  reading,
  type Statistic,
  zeros,
} from './statistic.ts';

/** What is counted for each job, and how Aurora's name for it begins. */
const JOB_EVENTS = {
  attempt: 'preemption_slot_search_attempts_for',
  search_successful: 'preemptor_slot_search_successful_for',
  search_failed: 'preemptor_slot_search_failed_for',
  validation_successful: 'preemptor_slot_validation_successful_for',
  validation_failed: 'preemptor_slot_validation_failed_for',
  preempted: 'preemptor_tasks_preempted',
  preemptor: 'preemptor_task_preemptor',
};

type JobEvent = keyof typeof JOB_EVENTS;
type ByClass = Record<'prod' | 'non_prod', number>;

const EVENT_NAMES = Object.keys(JOB_EVENTS) as JobEvent[];
const byClass = (): ByClass => ({ prod: 0, non_prod: 0 });

export function preemptionCounts(scheduler: Scheduler, bound: Bound): Meter {
  const { settings, indexes } = scheduler.cluster;
  const jobs = new Named(bound, () => zeros(EVENT_NAMES));
  const [attempts, victims] = [byClass(), byClass()];
  const tests = { successful: byClass(), failed: byClass() };
  const validations = zeros(['successful', 'failed']);
  const unmatched = counter(
    'boreal_preemption_unmatched_groups_total',
    'Groups that ran out of hosts in a search.',
    'preemptor_unmatched_tasks',
  );
  const searches = new Histogram(
    'boreal_preemption_search_seconds',
    'Time for one search for victims.',
    WORK_MS,
  );
  const reservations = reservationCounts(scheduler);
  const claims = (): number => validations.successful + validations.failed;
  const classOf = ({ spec }: Config): keyof ByClass =>
    isProduction(settings.tiers[spec.tier]!) ? 'prod' : 'non_prod';

  const observe: Observer = (seen) => {
    if (seen.type === 'preemption-search') searches.add(seen.tookMs);
    else if (seen.type === 'preemption-turns') {
      const [job, tierClass] = [jobs.at(seen.config.job), classOf(seen.config)];
      attempts[tierClass] += seen.attempts;
      job.attempt += seen.attempts;
      for (const result of ['successful', 'failed'] as const) {
        tests[result][tierClass] += seen[result];
        job[`search_${result}`] += seen[result];
      }
      if (seen.unmatched) unmatched.value++;
    } else if (seen.type === 'preemption-claim') {
      const job = jobs.at(seen.config.job);
      const result = seen.victims ? 'successful' : 'failed';
      validations[result]++;
      job[`validation_${result}`]++;
      for (const victim of seen.victims ?? []) {
        victims[classOf(victim)]++;
        jobs.at(victim.job).preempted++;
        job.preemptor++;
      }
      victims.prod -= seen.borrowers ?? 0;
      victims.non_prod += seen.borrowers ?? 0;
    } else reservations.observe?.(seen);
  };

  return {
    observe,
    retire: () => jobs.retire((job) => indexes.jobs.has(job)),
    statistics: [
      searches,
      timer('pending_task_processor_run', searches),
      alias('preemptor_task_processor_runs', () => searches.count),
      unmatched,
      byLabel('class', attempts, {
        name: 'boreal_preemption_attempts_total',
        help: 'Turns that pending tasks took in searches.',
        flat: (tierClass) => `preemptor_slot_search_attempts_for_${tierClass}`,
      }),
      labelled({
        name: 'boreal_preemption_host_tests_total',
        help: 'Hosts tested in searches. These trials add to no veto count.',
        read: () =>
          Object.entries(tests).flatMap(([result, counts]) =>
            Object.entries(counts).map(([name, n]) => [{ result, class: name }, n] as const),
          ),
        flat: (labels) => `preemptor_slot_search_${labels.result}_for_${labels.class}`,
      }),
      byLabel('result', validations, {
        name: 'boreal_preemption_claims_total',
        help: 'Second checks of slots, against live state.',
        flat: (result) => `preemptor_slot_validation_${result}`,
      }),
      byLabel('class', victims, {
        name: 'boreal_preemption_victims_total',
        help: 'Tasks that were preempted.',
        flat: (tierClass) => `preemptor_tasks_preempted_${tierClass}`,
      }),
      reading(
        'boreal_preemption_slots',
        'Slots that have been found and not yet claimed.',
        () => scheduler.cachedSlots(),
        'preemption_slot_cache_size',
      ),
      alias('preemption_slot_cache_removals', claims),
      alias('preemption_slot_cache_explicit_removals', claims),
      ...reservations.statistics,
      eventsByJob(jobs),
    ],
  };
}

function eventsByJob(jobs: Named<Record<JobEvent, number>>): Statistic {
  return labelled({
    name: 'boreal_job_preemption_events_total',
    help: "Each job's turns, host tests, second checks, and victims lost (preempted) or made (preemptor).",
    *read() {
      for (const [job, counts] of jobs.entries()) {
        for (const event of EVENT_NAMES) {
          if (counts[event] > 0) yield [{ ...jobLabels(job), event }, counts[event]];
        }
      }
    },
    flat: ({ job_key, event }) => `${JOB_EVENTS[event]}_${job_key}`,
    untracked: true,
  });
}

function reservationCounts({ cluster }: Scheduler): Meter {
  const { holds } = cluster.tables;
  const ended = counter(
    'boreal_reservations_ended_total',
    'Reservations that were used, given up, replaced or expired.',
    'reservation_cache_removals',
  );
  const expired = counter(
    'boreal_reservations_expired_total',
    'Reservations whose victims did not stop in time.',
    'reservation_cache_expiration_removals',
  );
  let deleted = 0;
  holds.watch('durable', (before, after) => {
    if (before) ended.value++;
    if (!after) deleted++;
  });
  return {
    observe(seen) {
      if (seen.type === 'reservation-expired') expired.value++;
    },
    statistics: [
      ended,
      expired,
      alias('reservation_cache_explicit_removals', () => deleted - expired.value),
      reading(
        'boreal_reservations',
        'Pending tasks for which room is held.',
        () => holds.size,
        'reservation_cache_size',
      ),
    ],
  };
}
