// Measures Nomad. Scenarios are described in docs/performance.md.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import {
  audit,
  client,
  descendants,
  fillCount,
  freePorts,
  HOST,
  hostName,
  inLanes,
  MAX_PER_RACK,
  main,
  median,
  mib,
  procFile,
  rackOf,
  range,
  round,
  sleep,
  sum,
  until,
} from './common.mjs';

const MHZ_PER_CPU = 1000;
const LANES = 16;
const NOBODY = 65534;

// Just enough MessagePack for Node.Register. The writer always picks the 32-bit forms.
function pack(value) {
  const head = (tag, n) => Buffer.from([tag, n >>> 24, n >>> 16, n >>> 8, n]);
  if (typeof value === 'boolean') return Buffer.from([value ? 0xc3 : 0xc2]);
  if (typeof value === 'number') return head(0xce, value);
  if (typeof value === 'string')
    return Buffer.concat([head(0xdb, Buffer.byteLength(value)), Buffer.from(value)]);
  if (Array.isArray(value)) return Buffer.concat([head(0xdd, value.length), ...value.map(pack)]);
  const entries = Object.entries(value);
  return Buffer.concat([head(0xdf, entries.length), ...entries.flat().map(pack)]);
}

// Reads a reply's header and body, or throws RangeError if more bytes are due. Only strings and
// containers are decoded: the caller needs nothing but the header's error text.
function unpackReply(buffer) {
  let at = 0;
  const take = (n) => {
    if (at + n > buffer.length) throw new RangeError('incomplete');
    return buffer.subarray(at, (at += n));
  };
  const size = (n) => take(n).readUIntBE(0, n);
  const list = (n) => range(n).map(read);
  const map = (n) => Object.fromEntries(range(n).map(() => list(2)));
  function read() {
    const tag = size(1);
    if (tag < 0x80 || tag >= 0xe0 || (tag >= 0xc0 && tag <= 0xc3)) return null;
    if (tag < 0x90) return map(tag - 0x80);
    if (tag < 0xa0) return list(tag - 0x90);
    if (tag < 0xc0) return String(take(tag - 0xa0));
    if (tag >= 0xcc && tag <= 0xd3) return take(1 << (tag & 3));
    if (tag >= 0xd9 && tag <= 0xdb) return String(take(size(1 << (tag - 0xd9))));
    if (tag >= 0xdc) return (tag < 0xde ? list : map)(size(2 << (tag & 1)));
    throw new Error(`unexpected MessagePack tag ${tag}`);
  }
  return list(2);
}

/** One RPC connection, for one call at a time. */
function rpcConnection(port) {
  const socket = net.connect({ host: '127.0.0.1', port, noDelay: true });
  socket.write(Buffer.from([1])); // protocol selector: plain RPC
  const chunks = socket[Symbol.asyncIterator]();
  const call = async (method, args) => {
    socket.write(Buffer.concat([pack({ ServiceMethod: method, Seq: 0 }), pack(args)]));
    for (let received = Buffer.alloc(0); ; ) {
      const { value, done } = await chunks.next();
      if (done) throw new Error(`${method}: connection closed`);
      received = Buffer.concat([received, value]);
      try {
        const [header] = unpackReply(received);
        if (header.Error) throw new Error(`${method}: ${header.Error}`);
        return;
      } catch (error) {
        if (!(error instanceof RangeError)) throw error;
      }
    }
  };
  return { call, close: () => socket.destroy() };
}

async function startAgent(run, o) {
  const [http, rpc, serf] = await freePorts(3);
  const preempt = o.scenario === 'preempt';
  const config = run.write(
    'agent.hcl',
    `
    data_dir = "${run.dir}/data"
    log_level = "WARN"
    bind_addr = "127.0.0.1"
    disable_update_check = true
    disable_anonymous_signature = true
    ports { http = ${http}, rpc = ${rpc}, serf = ${serf} }
    advertise { http = "127.0.0.1", rpc = "127.0.0.1", serf = "127.0.0.1" }
    # The agent polls for Consul even with these three off, so give it a dead end of its own.
    consul {
      auto_advertise = false
      server_auto_join = false
      client_auto_join = false
      address = "unix://${run.dir}/no-consul"
    }
    vault { enabled = false }
    # No sinks. Without cgroups each task's usage sample scans the process table, so sample rarely.
    telemetry { collection_interval = "10m" }
    server {
      enabled = true
      bootstrap_expect = 1
      enable_event_broker = false
      min_heartbeat_ttl = "${o.scenario === 'launch' ? '10s' : '1h'}"
      heartbeat_grace = "1h"
      failover_heartbeat_ttl = "1h"
      client_introduction { enforcement = "none" }
      default_scheduler_config {
        preemption_config { batch_scheduler_enabled = ${preempt}, service_scheduler_enabled = ${preempt} }
      }
    }
    client {
      enabled = ${o.scenario === 'launch'}
      network_interface = "lo"
      cpu_total_compute = 100000
      gc_max_allocs = 10000
      options {
        "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
        "driver.allowlist" = "raw_exec"
      }
    }
    plugin "raw_exec" { config { enabled = true } }
  `,
  );
  // As root a client would create machine-wide cgroups, and raw_exec would run anything as root.
  const user = process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY } : {};
  if (user.uid) fs.chownSync(run.dir, NOBODY, NOBODY);
  const startedAt = performance.now();
  const pid = run.start('nomad', ['agent', `-config=${config}`], user);
  const api = client(http);
  await until(
    'a leader with a signing key',
    async () =>
      (await api.get('/v1/status/leader?stale')) &&
      (await api.get('/.well-known/jwks.json')).keys.length > 0,
  );
  return { api, rpc, pid, startedAt };
}

const version = async (api) => (await api.get('/v1/agent/self')).member.Tags.build;

function simulatedNode(name, o) {
  return {
    ID: randomUUID(),
    SecretID: randomUUID(),
    Name: name,
    Datacenter: 'dc1',
    Status: 'ready',
    Attributes: { 'kernel.name': 'linux', 'nomad.version': o.version, 'driver.raw_exec': '1' },
    Drivers: { raw_exec: { Detected: true, Healthy: true } },
    Meta: { rack: rackOf(name, o) },
    NodeResources: {
      Processors: {
        Topology: {
          Nodes: [0],
          Cores: range(HOST.cpu).map((ID) => ({ ID, Grade: true, BaseSpeed: MHZ_PER_CPU })),
        },
      },
      Memory: { MemoryMB: HOST.memGiB * 1024 },
      Disk: { DiskMB: 1 << 20 },
      Networks: [
        { Mode: 'host', Device: 'lo', IP: '127.0.0.1', CIDR: '127.0.0.1/32', MBits: 1000 },
      ],
    },
    ReservedResources: {},
  };
}

function job(
  ID,
  { type, count, mhz, memMiB, priority = 50, constraints = [], argv = ['/bin/true'] },
) {
  const task = {
    Name: 'task',
    Driver: 'raw_exec',
    Config: { command: argv[0], args: argv.slice(1) },
    Resources: { CPU: mhz, MemoryMB: memMiB },
    LogConfig: { MaxFiles: 1, MaxFileSizeMB: 1 },
  };
  const group = { Name: 'group', Count: count, EphemeralDisk: { SizeMB: 10 }, Tasks: [task] };
  if (type === 'service') group.Update = { MaxParallel: 0 }; // no deployment to track
  return {
    ID,
    Type: type,
    Priority: priority,
    Datacenters: ['dc1'],
    Constraints: constraints,
    TaskGroups: [group],
  };
}

const submit = (api, Job) => api.send('POST', '/v1/jobs', { Job });

// A job's summary changes in the same committed transaction as its allocations.
async function assigned(api, { ID, TaskGroups: [{ Count }] }) {
  for (let index = 0; ; ) {
    const summary = await api.get(`/v1/job/${ID}/summary?index=${index}&wait=30s`);
    if (summary.Summary.group.Starting >= Count) return;
    index = summary.ModifyIndex;
  }
}

async function place(run, o) {
  const { api, rpc } = await startAgent(run, o);
  const build = await version(api);
  const connections = range(LANES).map(() => rpcConnection(rpc));
  await inLanes(range(o.hosts), LANES, (i, lane) =>
    connections[lane].call('Node.Register', {
      Region: 'global',
      Node: simulatedNode(hostName(i), { ...o, version: build }),
    }),
  );
  for (const connection of connections) connection.close();

  const size = { type: o.shape, mhz: o.cpu * MHZ_PER_CPU, memMiB: 1024 };
  if (o.scenario === 'preempt') {
    // One job at a time: plans that race for the last free slots are rejected and retried late.
    for (let left = fillCount(o); left > 0; left -= o.tasks) {
      const filler = job(`low-${left}`, { ...size, count: Math.min(left, o.tasks), priority: 10 });
      await submit(api, filler);
      await assigned(api, filler);
    }
  }
  const constraints =
    o.scenario !== 'spread'
      ? []
      : [
          { Operand: 'distinct_hosts', RTarget: 'true' },
          { Operand: 'distinct_property', LTarget: '${meta.rack}', RTarget: String(MAX_PER_RACK) },
        ];
  const jobs = range(o.jobs).map((i) =>
    job(`job-${i}`, { ...size, count: o.tasks, priority: 90, constraints }),
  );
  const measured = await run.measure(o.jobs * o.tasks, async (elapsed) => {
    await inLanes(jobs, LANES, (j) => submit(api, j));
    const submitSeconds = elapsed();
    for (const j of jobs) await assigned(api, j);
    return { submitSeconds };
  });
  const allocations = await api.get('/v1/allocations?task_states=false');
  const live = allocations.filter((a) => a.DesiredStatus === 'run');
  return {
    version: build,
    ...measured,
    victims: allocations.filter((a) => a.DesiredStatus === 'evict').length,
    ...audit(
      live.map((a) => ({ job: a.JobID, host: a.NodeName })),
      o,
    ),
  };
}

async function launch(run, o) {
  // Resolves, with the time, once every task of a new job has created its marker file.
  const start = (api, name, count) =>
    new Promise((resolve, reject) => {
      const dir = path.join(run.dir, name);
      fs.mkdirSync(dir);
      fs.chmodSync(dir, 0o777);
      const seen = new Set();
      const watcher = fs.watch(dir, (_, file) => {
        if (seen.add(file).size < count) return;
        watcher.close();
        resolve(performance.now());
      });
      const argv = ['/bin/sh', '-c', `: > "$0/$NOMAD_ALLOC_INDEX"; exec sleep ${o.timeout}`, dir];
      submit(api, job(name, { type: o.shape, count, mhz: 10, memMiB: 16, argv })).catch(reject);
    });
  const timed = async (api, name, count) => {
    const submittedAt = performance.now();
    return (await start(api, name, count)) - submittedAt;
  };
  const { api, pid, startedAt } = await startAgent(run, o);
  const stop = async (name) => {
    await api.send('DELETE', `/v1/job/${name}`);
    await until(`${name} to stop`, () => descendants(pid).length === 0);
    await sleep(300 + Math.random() * 200); // do not fall into step with the client's 200 ms sync
  };

  const coldStartMs = (await start(api, 'first', 1)) - startedAt;
  await stop('first');
  await sleep(2000);
  const idleRssMiB = mib(pid, 'status', 'VmRSS');
  const idleAnonMiB = mib(pid, 'status', 'RssAnon');

  const latencies = [];
  for (const i of range(o.samples)) {
    latencies.push(await timed(api, `single-${i}`, 1));
    await stop(`single-${i}`);
  }

  const startAllMs = await timed(api, 'many', o.tasks);
  await sleep(5000);
  const perTask = (role, key) => {
    const pids = descendants(pid).filter((p) => procFile(p, 'cmdline').split('\0')[1] === role);
    if (pids.length !== o.tasks)
      throw new Error(`found ${pids.length} ${role} processes for ${o.tasks} tasks`);
    return sum(pids.map((p) => mib(p, 'smaps_rollup', key))) / o.tasks;
  };
  const [executor, logmon] = [perTask('executor', 'Pss'), perTask('logmon', 'Pss')];
  return {
    version: await version(api),
    coldStartSeconds: round(coldStartMs / 1000),
    latencyMs: {
      median: round(median(latencies), 0),
      min: round(Math.min(...latencies), 0),
      max: round(Math.max(...latencies), 0),
    },
    startAllSeconds: round(startAllMs / 1000),
    perTaskPssMiB: {
      total: round(executor + logmon, 1),
      executor: round(executor, 1),
      logmon: round(logmon, 1),
      anonymous: round(perTask('executor', 'Pss_Anon') + perTask('logmon', 'Pss_Anon'), 1),
    },
    idleRssMiB: round(idleRssMiB, 0),
    idleAnonMiB: round(idleAnonMiB, 0),
    loadedRssMiB: round(mib(pid, 'status', 'VmRSS'), 0),
  };
}

await main(
  'nomad',
  { burst: place, spread: place, preempt: place, launch },
  { shape: ['batch', 'service'] },
);
