/** The parts of a job that would not mean on Kubernetes what they mean on Boreal's agents. */
import { healthCheck } from '../../../model/checks.ts';
import { volumeFeature, volumeFeatures } from '../../../model/containers.ts';
import type { Mistake } from '../../../model/errors.ts';
import type { HostSpec } from '../../../model/job.ts';
import { processesOf } from '../../../model/processes.ts';
import { WHOLE_GPU } from '../../../model/resources.ts';
import { layoutOf } from './layout.ts';
import type { KubernetesSettings } from './settings.ts';

const USUAL_SNOOZE_MS = healthCheck.parse({}).snooze;
/** etcd takes 1.5MiB, and the pod's status needs some of that. */
const MAX_POD_BYTES = 2 ** 20;

type Objection = readonly [applies: unknown, path: Mistake['path'], message: string];

export function objectionsTo(spec: HostSpec, settings: KubernetesSettings): Mistake[] {
  return [...toTask(spec, settings), ...toChecks(spec), ...toProcesses(spec)]
    .filter(([applies]) => applies)
    .map(([, path, message]) => ({ path, message }));
}

function toTask(spec: HostSpec, { defaultImage, allowVolumes }: KubernetesSettings): Objection[] {
  const allowed = volumeFeatures(allowVolumes);
  return [
    [
      (spec.image ?? defaultImage) === undefined,
      ['image'],
      "missing; Kubernetes runs only images, so give one, or set the server's kubernetes.defaultImage",
    ],
    [
      mostBytesOf(spec) > MAX_POD_BYTES,
      ['env'],
      'with the commands, and a copy for each process, it is too much for a pod; move some into the image',
    ],
    [spec.artifacts?.length, ['artifacts'], 'Kubernetes fetches no files; put them in the image'],
    [spec.logs, ['logs'], 'on Kubernetes each node decides how much output to keep; remove this'],
    [
      spec.stop.http?.length,
      ['stop', 'http'],
      'Kubernetes cannot POST to a task that it stops; remove this, and act on SIGTERM',
    ],
    [
      spec.resources.gpu % WHOLE_GPU > 0,
      ['resources', 'gpu'],
      'Kubernetes gives only whole GPUs; ask for 1',
    ],
    ...(spec.volumes ?? []).map(
      (volume, i): Objection => [
        !allowed.includes(volumeFeature(volume)),
        ['volumes', i],
        `the server's kubernetes.allowVolumes does not have ${volume.hostPath} as ${volume.mode}; ask for it to be added`,
      ],
    ),
  ];
}

/** Twice the text, since escaping may double it and the API server lists each variable again. */
function mostBytesOf(spec: HostSpec): number {
  const { env, secrets, volumes, healthCheck: health, readinessCheck: readiness } = spec;
  const bytes = (...parts: unknown[]): number => 2 * Buffer.byteLength(JSON.stringify(parts));
  const processes = processesOf(spec);
  const perContainer = 3000 + 100 * Object.keys(env).length;
  const copied = perContainer + bytes(env, secrets, volumes, health, health, readiness);
  return bytes(processes) + processes.length * copied;
}

function toChecks({ healthCheck: health, readinessCheck: readiness }: HostSpec): Objection[] {
  const checks = Object.entries({ healthCheck: health, readinessCheck: readiness });
  return [
    ...checks.flatMap(([field, check]) =>
      (['status', 'body'] as const).map(
        (part): Objection => [
          check?.[part] !== undefined,
          [field, part],
          `Kubernetes cannot expect a ${part}; remove this, or check with a command`,
        ],
      ),
    ),
    [
      health && health.successes > 1,
      ['healthCheck', 'successes'],
      'on Kubernetes one pass makes a task healthy; remove this, or use a readinessCheck',
    ],
    [
      health && health.snooze !== USUAL_SNOOZE_MS,
      ['healthCheck', 'snooze'],
      'Kubernetes cannot snooze a check; remove this',
    ],
  ];
}

function toProcesses(spec: HostSpec): Objection[] {
  const { processes = [], maxFailedProcesses = 1, maxConcurrentProcesses = Infinity } = spec;
  const { first, together, tangled } = layoutOf(spec);
  const atOnce = together.length + first.filter(({ ephemeral }) => ephemeral).length;
  const ofEach = processes.flatMap((process, i): Objection[] => {
    const { final, ephemeral, daemon, maxFailures = 1, backoff } = process;
    const at = (field: string): Mistake['path'] => ['processes', i, field];
    const noRerun =
      'Kubernetes runs only a sidecar again (ephemeral, daemon and maxFailures: -1); remove this, and the whole task is replaced instead';
    return [
      [final, at('final'), 'Kubernetes runs nothing after a pod has ended; remove this process'],
      [
        ephemeral && !(daemon && maxFailures === -1),
        at('ephemeral'),
        'on Kubernetes this is a sidecar, which always runs again; add daemon: true and maxFailures: -1',
      ],
      [!ephemeral && daemon, at('daemon'), noRerun],
      [!ephemeral && maxFailures !== 1, at('maxFailures'), noRerun],
      [backoff, at('backoff'), 'Kubernetes has a back-off of its own; remove this'],
      [
        tangled.includes(process),
        at('after'),
        'a pod runs some processes one by one, and then all the rest together; order them so',
      ],
    ];
  });
  return [
    ...ofEach,
    [
      maxFailedProcesses !== 1,
      ['maxFailedProcesses'],
      'on Kubernetes a task fails with its first process that does; remove this',
    ],
    [
      maxConcurrentProcesses < atOnce,
      ['maxConcurrentProcesses'],
      `Kubernetes would run ${atOnce} at once; remove this, or order them with after`,
    ],
    [
      spec.resources.gpu > 0 && atOnce > 1,
      ['resources', 'gpu'],
      'Kubernetes gives a GPU to one container; run one process at a time',
    ],
  ];
}
