// Measures the Kubernetes control plane. Scenarios are described in docs/performance.md.
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import fs from 'node:fs';
import readline from 'node:readline';
import {
  audit,
  client,
  fillCount,
  freePorts,
  HOST,
  hostName,
  inLanes,
  MAX_PER_RACK,
  main,
  rackOf,
  range,
  until,
} from './common.mjs';

const LANES = 64;
const UNLIMITED = 100_000;
const PODS = '/api/v1/namespaces/default/pods';
const REPLICA_SETS = '/apis/apps/v1/namespaces/default/replicasets';
const flags = (values) => Object.entries(values).map(([name, value]) => `--${name}=${value}`);

async function startApiServer(run) {
  const [etcdPort, peerPort, port] = await freePorts(3);
  const [etcd, peer] = [etcdPort, peerPort].map((p) => `http://127.0.0.1:${p}`);
  run.start(
    'etcd',
    flags({
      'data-dir': `${run.dir}/etcd`,
      'listen-client-urls': etcd,
      'advertise-client-urls': etcd,
      'listen-peer-urls': peer,
      'initial-advertise-peer-urls': peer,
      'initial-cluster': `default=${peer}`,
      logger: 'zap',
      'log-level': 'error',
    }),
  );
  await until('etcd', () => client(etcdPort).send('GET', '/health'));

  const token = randomUUID();
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const signingKey = run.write('signing.key', privateKey.export({ type: 'sec1', format: 'pem' }));
  run.start(
    'kube-apiserver',
    flags({
      'etcd-servers': etcd,
      'bind-address': '127.0.0.1',
      'advertise-address': '127.0.0.1',
      'endpoint-reconciler-type': 'none', // the others refuse a loopback address
      'secure-port': port,
      'cert-dir': run.dir,
      'token-auth-file': run.write('tokens.csv', `${token},bench,bench,system:masters\n`),
      'anonymous-auth': false,
      'service-account-issuer': 'https://127.0.0.1',
      'service-account-key-file': signingKey,
      'service-account-signing-key-file': signingKey,
      'service-cluster-ip-range': '10.0.0.0/24',
      'disable-admission-plugins': 'ServiceAccount,TaintNodesByCondition', // both wait on controllers
      'enable-priority-and-fairness': false,
      'max-requests-inflight': 0,
      'max-mutating-requests-inflight': 0,
    }),
  );
  const cert = `${run.dir}/apiserver.crt`;
  const api = await until('the API server', async () => {
    const candidate = client(port, {
      ca: fs.readFileSync(cert),
      headers: { authorization: `Bearer ${token}` },
    });
    await candidate.send('GET', '/readyz');
    return (await candidate.get('/api/v1/namespaces/default')) && candidate;
  });
  const kubeconfig = run.write('kubeconfig', {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [
      {
        name: 'bench',
        cluster: { server: `https://127.0.0.1:${port}`, 'certificate-authority': cert },
      },
    ],
    users: [{ name: 'bench', user: { token } }],
    contexts: [{ name: 'bench', context: { cluster: 'bench', user: 'bench' } }],
    'current-context': 'bench',
  });
  return { api, cert, kubeconfig };
}

// Starts the scheduler or the controller manager and waits until `health` answers.
async function startComponent(run, { cert }, name, health, extra) {
  const [port] = await freePorts(1);
  run.start(
    name,
    flags({
      'bind-address': '127.0.0.1',
      'secure-port': port,
      'tls-cert-file': cert,
      'tls-private-key-file': `${run.dir}/apiserver.key`,
      'leader-elect': false,
      ...extra,
    }),
  );
  const probe = client(port, { ca: fs.readFileSync(cert) });
  await until(name, () => probe.send('GET', health));
}

function simulatedNode(name, o) {
  const capacity = { cpu: String(HOST.cpu), memory: `${HOST.memGiB}Gi`, pods: '110' };
  return {
    metadata: { name, labels: { 'kubernetes.io/hostname': name, rack: rackOf(name, o) } },
    status: { capacity, allocatable: capacity, conditions: [{ type: 'Ready', status: 'True' }] },
  };
}

function podTemplate(job, o, extra) {
  // While there are fewer domains than minDomains, skew counts from zero: maxSkew becomes a plain cap.
  const cap = (topologyKey, maxSkew) => ({
    topologyKey,
    maxSkew,
    minDomains: o.hosts + 1,
    whenUnsatisfiable: 'DoNotSchedule',
    labelSelector: { matchLabels: { job } },
  });
  return {
    metadata: { labels: { job } },
    spec: {
      containers: [
        {
          name: 'task',
          image: 'none',
          resources: { requests: { cpu: String(o.cpu), memory: '1Gi' } },
        },
      ],
      terminationGracePeriodSeconds: 0, // no kubelet is there to confirm that a victim has stopped
      ...(o.scenario === 'spread' && {
        topologySpreadConstraints: [cap('kubernetes.io/hostname', 1), cap('rack', MAX_PER_RACK)],
      }),
      ...extra,
    },
  };
}

const named = (name, { metadata, spec }) => ({ metadata: { ...metadata, name }, spec });

/** Opens a watch; its `done` resolves once `count` more pods have been bound to a node. */
async function watchBindings(api, count) {
  const open = (since) =>
    api.open(
      'GET',
      `${PODS}?watch=1&fieldSelector=spec.nodeName!%3D&resourceVersion=${since}`,
      undefined,
      { accept: 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1' },
    );
  let since = (await api.get(`${PODS}?limit=1`)).metadata.resourceVersion;
  const follow = async (first) => {
    let bound = 0;
    // The API server hangs up on a watcher that falls behind; resume from the last event seen.
    for (let input = first; ; input = await open(since)) {
      for await (const line of readline.createInterface({ input })) {
        const { type, object } = JSON.parse(line);
        if (!type || type === 'ERROR')
          throw new Error(`watch failed after ${bound} bindings: ${line}`);
        if (type === 'ADDED' && ++bound === count) return;
        since = object.metadata.resourceVersion;
      }
    }
  };
  return { done: follow(await open(since)) };
}

async function place(run, o) {
  const cluster = await startApiServer(run);
  const { api, kubeconfig } = cluster;
  // Replies are discarded, so ask for the encoding that is cheapest to produce.
  const create = (url, object) =>
    api.send('POST', url, object, { accept: 'application/vnd.kubernetes.protobuf' });
  await inLanes(range(o.hosts), LANES, (i) =>
    create('/api/v1/nodes', simulatedNode(hostName(i), o)),
  );

  const preempt = o.scenario === 'preempt';
  if (preempt) {
    await create('/apis/scheduling.k8s.io/v1/priorityclasses', {
      metadata: { name: 'high' },
      value: 1000,
    });
    await inLanes(range(fillCount(o)), LANES, (i) =>
      create(
        PODS,
        named(
          `low-${i}`,
          podTemplate(`low-${Math.floor(i / o.tasks)}`, o, { nodeName: hostName(i % o.hosts) }),
        ),
      ),
    );
  }
  if (o.shape === 'replicaset') {
    await startComponent(run, cluster, 'kube-controller-manager', '/healthz', {
      kubeconfig,
      controllers: 'replicaset',
      'kube-api-qps': UNLIMITED,
      'kube-api-burst': UNLIMITED,
    });
  }
  await startComponent(run, cluster, 'kube-scheduler', '/readyz', {
    config: run.write('scheduler.json', {
      apiVersion: 'kubescheduler.config.k8s.io/v1',
      kind: 'KubeSchedulerConfiguration',
      clientConnection: { kubeconfig, qps: UNLIMITED, burst: UNLIMITED },
      percentageOfNodesToScore: o.scoring === 'fewest' ? 1 : 0,
    }),
  });

  const total = o.jobs * o.tasks;
  const templates = range(o.jobs).map((i) =>
    podTemplate(`job-${i}`, o, preempt && { priorityClassName: 'high' }),
  );
  const bindings = await watchBindings(api, total);
  const measured = await run.measure(total, async (elapsed) => {
    if (o.shape === 'replicaset') {
      await inLanes(templates, LANES, (template) =>
        create(REPLICA_SETS, {
          metadata: { name: template.metadata.labels.job },
          spec: {
            replicas: o.tasks,
            selector: { matchLabels: template.metadata.labels },
            template,
          },
        }),
      );
    } else {
      await inLanes(range(total), LANES, (i) =>
        create(PODS, named(`task-${i}`, templates[Math.floor(i / o.tasks)])),
      );
    }
    const submitSeconds = elapsed();
    await bindings.done;
    return { submitSeconds };
  });
  const live = (await api.get(PODS)).items.filter(
    (pod) => pod.spec.nodeName && !pod.metadata.deletionTimestamp,
  );
  return {
    version: (await api.get('/version')).gitVersion,
    ...measured,
    victims: preempt
      ? fillCount(o) - live.filter((pod) => pod.metadata.name.startsWith('low-')).length
      : 0,
    ...audit(
      live.map((pod) => ({ job: pod.metadata.labels.job, host: pod.spec.nodeName })),
      o,
    ),
  };
}

await main(
  'kubernetes',
  { burst: place, spread: place, preempt: place },
  {
    shape: ['pods', 'replicaset'],
    scoring: ['fewest', 'default'],
  },
);
