/** What Boreal does to its pods. Each call may be repeated, and each change names the pod's uid. */
import type { CoreV1EventList, V1Pod } from '@kubernetes/client-node';
import { Refusal, refusalOfMistakes } from '../../../model/errors.ts';
import type { HostSpec } from '../../../model/job.ts';
import type { Assignment } from '../../../protocol/assignment.ts';
import { couldNotStart, type Report } from '../../../protocol/reports.ts';
import type { SecretSource } from '../driver.ts';
import { type Api, ApiError, GRANT, hasStatus, ignoring, withQuery } from './api.ts';
import { objectionsTo } from './fields.ts';
import { gangServiceOf, needsName } from './gangs.ts';
import { FINALIZER, HALT_SECONDS, taskIdOf, VERDICT } from './marks.ts';
import { type Owner, podOf, secretOf } from './pod-spec.ts';
import { bounded } from './pod-status.ts';

const NOT_FOUND = 404;
const CONFLICT = 409;
const INVALID = 422;
const OBJECTIONS = [400, 403, 413, INVALID];
/** RBAC's words. Any other 403 is about the one pod. */
const NO_PERMISSION = /cannot \w+ resource/;
/** etcd's words, which come with a 500. */
const TOO_LARGE = /request is too large|message larger than max/;
/** Temporary refusals that are not the task's fault, so its replacement may succeed. */
const PASSING_REFUSAL =
  /exceeded quota|status unknown for quota|looking up service account|it is being terminated|failed calling webhook/;

/** The API server works and knows Boreal, and it is this pod or Secret that it objects to. */
export function isAboutOnePod(error: unknown): error is ApiError {
  if (!(error instanceof ApiError) || NO_PERMISSION.test(error.message)) return false;
  const { status, message } = error;
  return OBJECTIONS.includes(status) || PASSING_REFUSAL.test(message) || TOO_LARGE.test(message);
}

export class PodCalls {
  readonly #api: Api;
  readonly #owner: Owner;
  readonly #vault: SecretSource;
  readonly #checked = new WeakSet<HostSpec>();
  /** The latest attempt of a gang for which the Service was found to exist. */
  #servedAttempt: number | undefined;

  constructor(api: Api, owner: Owner, vault: SecretSource) {
    this.#api = api;
    this.#owner = owner;
    this.#vault = vault;
  }

  /** Resolves with the task's end if its pod is refused. */
  async create(task: Assignment): Promise<Report | undefined> {
    try {
      this.#check(task.spec);
      if (needsName(task, this.#owner.settings)) await this.#ensureService(task.peers!.attempt);
      // First, because a pod that exists is never launched again.
      if (task.spec.secrets?.length) {
        await this.#post(
          'secrets',
          secretOf(task, this.#vault.valuesFor(task.spec), this.#owner.cluster),
        );
      }
      await this.#post('pods', podOf(task, this.#owner));
      return undefined;
    } catch (error) {
      if (error instanceof Refusal && error.code === 'invalid')
        return bounded(couldNotStart(error));
      if (!isAboutOnePod(error)) throw error;
      const state = PASSING_REFUSAL.test(error.message) ? 'TASK_DROPPED' : 'TASK_FAILED';
      return bounded({ state, message: `Kubernetes refused its pod: ${error.message}` });
    }
  }

  /** As it is now, whatever the watch has yet to bring. */
  async find(name: string): Promise<V1Pod | undefined> {
    const pod = await this.#api.read<V1Pod>(this.#pathOf(name)).catch(ignoring(NOT_FOUND));
    return pod && taskIdOf(pod, this.#owner.cluster) !== undefined ? pod : undefined;
  }

  delete(name: string, uid: string): Promise<void> {
    const options = { preconditions: { uid } };
    return this.#api
      .write('DELETE', this.#pathOf(name), options)
      .catch(ignoring(NOT_FOUND, CONFLICT));
  }

  deleteSecret(name: string): Promise<void> {
    return this.#api
      .write('DELETE', `${this.#api.home}/secrets/${name}`)
      .catch(ignoring(NOT_FOUND));
  }

  noteVerdict(name: string, uid: string, verdict: Report): Promise<void> {
    const annotations = { [VERDICT]: JSON.stringify(verdict) };
    return this.#patch(name, { metadata: { uid, annotations } });
  }

  /** Stops a pod and keeps its logs, by a deadline that has passed. If that is refused, deletes it. */
  async halt(name: string, uid: string): Promise<void> {
    try {
      await this.#patch(name, { metadata: { uid }, spec: { activeDeadlineSeconds: HALT_SECONDS } });
    } catch (error) {
      if (!isAboutOnePod(error)) throw error;
      await this.delete(name, uid);
    }
  }

  /** Takes off Boreal's finalizer, and no one else's. */
  release(name: string, uid: string): Promise<void> {
    return this.#patch(name, {
      metadata: { uid, '$deleteFromPrimitiveList/finalizers': [FINALIZER] },
    });
  }

  /**
   * The kubelet's events about the pod, oldest first. Events may be lost, so having none is no
   * error.
   */
  async eventsOf(uid: string): Promise<string[]> {
    const query = { fieldSelector: `involvedObject.uid=${uid}`, limit: 100 };
    const events = await this.#api
      .read<CoreV1EventList>(withQuery(`${this.#api.home}/events`, query))
      .catch(ignoring(403));
    return events?.items.map(({ message = '' }) => message) ?? [];
  }

  /** The job was accepted under other settings, perhaps, or under another driver. */
  #check(spec: HostSpec): void {
    if (this.#checked.has(spec)) return;
    const objections = objectionsTo(spec, this.#owner.settings);
    if (objections.length > 0) throw refusalOfMistakes(objections);
    this.#checked.add(spec);
  }

  /** For each attempt, in case someone has deleted it. Other tasks run without the permission. */
  async #ensureService(attempt: number): Promise<void> {
    if (attempt === this.#servedAttempt) return;
    await this.#post('services', gangServiceOf(this.#owner.cluster)).catch((error: unknown) => {
      if (!hasStatus(error, 403) || !NO_PERMISSION.test(error.message)) throw error;
      const cause = 'a gang needs a Service, which Kubernetes does not let Boreal create';
      throw new Refusal('invalid', `${cause}; ${GRANT}`);
    });
    this.#servedAttempt = attempt;
  }

  #post(kind: string, body: object): Promise<void> {
    return this.#api.write('POST', `${this.#api.home}/${kind}`, body).catch((error: unknown) => {
      // A quota that others are writing at the same moment is a conflict too.
      if (!hasStatus(error, CONFLICT) || !error.message.includes('already exists')) throw error;
    });
  }

  #patch(name: string, changes: object): Promise<void> {
    return this.#api.write('PATCH', this.#pathOf(name), changes).catch((error: unknown) => {
      const isAnother = hasStatus(error, CONFLICT, INVALID) && /\buid\b/i.test(error.message);
      if (!isAnother && !hasStatus(error, NOT_FOUND)) throw error;
    });
  }

  #pathOf(name: string): string {
    return `${this.#api.home}/pods/${name}`;
  }
}
