/** What each kind of job does in its own way. kinds.ts has the controller of each. */
import type { Intent, Job } from '../../model/intent.ts';
import type { Range, Ranges } from '../../model/ranges.ts';
import type { Config } from '../../model/task.ts';
import type { Update } from '../../model/update.ts';
import type { JobStatus } from '../../protocol/rest.ts';
import type { JobEntry } from '../../store/indexes.ts';
import type { Cluster } from '../cluster.ts';
import type { Written } from '../jobs/revisions.ts';
import type { Activity } from '../work-loop.ts';

/** A command that a kind has no use for throws a Refusal, which says what to do instead. */
export interface Controller {
  /** What the job wants once `written` is applied to all its instances, or to `only` some. */
  readonly intentFor: (cluster: Cluster, old: Job, written: Written, only?: Ranges) => Intent;
  /** Stores the job's next version, and sets its tasks on their way to the new intent. */
  readonly apply: (cluster: Cluster, revision: Revision) => { job: Job; update?: Update };
  readonly scale: (cluster: Cluster, job: Job, instances: number) => Job;
  /** Gives these instances, which have no task, one of a configuration that the job already has. */
  readonly add: (cluster: Cluster, job: Job, config: Config, added: Range) => Job;
  /** Without `instances`, all of the job. */
  readonly stop: (cluster: Cluster, job: Job, instances?: Ranges) => Job;
  /** Stops all of the job, and forgets which of its instances had ended. */
  readonly reset: (cluster: Cluster, job: Job) => Job;
  /** Gives each instance a new task, whether it is running, stopped or finished. */
  readonly restart: (cluster: Cluster, job: Job, instances?: Ranges) => Job;
  readonly summarize: (job: Job, counts: JobStatus['counts'], entry: JobEntry) => Summary;
  /** Its background work, as time passes or hosts change. */
  readonly activity?: (cluster: Cluster) => Activity;
}

/** A change to a job that has passed its checks. */
export interface Revision {
  readonly old: Job;
  /** Not yet stored, and still with the old intent. */
  readonly next: Job;
  readonly intent: Intent;
  /** The instances that an update would have to go over. */
  readonly changed: Ranges;
  /** It is to be an update even if it disrupts no task. */
  readonly paced: boolean;
  /** The update before it, if that did not go through. */
  readonly predecessor: Update | undefined;
}

/** The parts of a job's status that depend on its kind. */
export interface Summary {
  readonly instances: number;
  /** Those that run an older version than they should. */
  readonly outdated: Ranges;
  /** The job's state while it has no active task. */
  readonly idleState: JobStatus['state'];
}
