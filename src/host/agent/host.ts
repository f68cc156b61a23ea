/** What this machine has to offer, where the operator did not say. */
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { availableParallelism, hostname, totalmem } from 'node:os';
import { dirname, join } from 'node:path';
import { SECOND } from '../../model/clock.ts';
import type { HostFacts } from '../../model/host.ts';
import type { Range } from '../../model/ranges.ts';
import { WHOLE_GPU } from '../../model/resources.ts';
import { MIB } from '../../model/units.ts';
import { MAX_GPUS } from '../../protocol/agent.ts';
import type { Say } from './warnings.ts';
import { memoryOffer } from './offer.ts';
import type { AgentOptions } from './options.ts';

const USUAL_PORTS: Range = { first: 20_000, last: 29_999 };
const FEWEST_PORTS = 1000;
const GPU_QUERY_MS = 30 * SECOND;

export function defaultName(): string {
  const plain = hostname().replace(/[^\w.-]/g, '-');
  return plain.replace(/^[_.-]+/, '') || 'localhost';
}

export function detectResources(
  options: AgentOptions,
  disk: number,
  say: Say,
): Pick<HostFacts, 'resources' | 'places'> {
  const memory = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  const { ram, places } =
    options.ram === undefined ? memoryOffer(memory / MIB) : { ram: options.ram, places: undefined };
  const cpu = options.cpu ?? Math.min(availableParallelism() * 1000, cpuQuota());
  return { resources: { cpu, ram, disk, gpu: options.gpu ?? countGpus(say) * WHOLE_GPU }, places };
}

function countGpus(say: Say): number {
  const query = ['--query-gpu=index', '--format=csv,noheader'];
  const smi = spawnSync('nvidia-smi', query, { encoding: 'utf8', timeout: GPU_QUERY_MS });
  if (smi.status === 0) return Math.min(MAX_GPUS, smi.stdout.match(/^\d+\s*$/gm)?.length ?? 0);
  // No pid means that nvidia-smi is not installed, as on most hosts.
  if (smi.pid) {
    const [cause] = (smi.error?.message ?? `${smi.stdout}${smi.stderr}`).trim().split('\n');
    say(`nvidia-smi failed (${cause}), so no GPU is offered; declare any with --gpu.`);
  }
  return 0;
}

/** The tightest quota, in millicores, on our cgroup or any above it. */
function cpuQuota(): number {
  const ours = readIfPresent('/proc/self/cgroup');
  const v1 = /^\d+:(?:[^:]*,)?cpu(?:,[^:]*)?:(\/.*)$/m.exec(ours)?.[1];
  let least = Infinity;
  for (let group = v1 ?? /^0::(\/.*)$/m.exec(ours)?.[1] ?? '/'; ; group = dirname(group)) {
    const read = (file: string): string =>
      readIfPresent(join('/sys/fs/cgroup', v1 ? 'cpu' : '', group, file));
    const [quota = 0, period = 0] = (
      v1 ? [read('cpu.cfs_quota_us'), read('cpu.cfs_period_us')] : read('cpu.max').split(' ')
    ).map(Number);
    if (quota > 0 && period > 0) least = Math.min(least, Math.floor((quota / period) * 1000));
    if (group === '/') return least;
  }
}

export function defaultPorts(): Range {
  const range = readIfPresent('/proc/sys/net/ipv4/ip_local_port_range');
  const [, first = 49_152, last = 65_535] = /(\d+)\s+(\d+)/.exec(range) ?? [];
  return portsOutside({ first: Number(first), last: Number(last) });
}

/** The kernel gives its ephemeral ports to outgoing connections, so tasks cannot count on them. */
export function portsOutside(ephemeral: Range): Range {
  if (ephemeral.first > USUAL_PORTS.last || ephemeral.last < USUAL_PORTS.first) return USUAL_PORTS;
  const below = { first: 10_000, last: ephemeral.first - 1 };
  const above = { first: ephemeral.last + 1, last: 65_535 };
  const larger = below.last - below.first > above.last - above.first ? below : above;
  return larger.last - larger.first >= FEWEST_PORTS ? larger : USUAL_PORTS;
}

function readIfPresent(path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch {
    return '';
  }
}
