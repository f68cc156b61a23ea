/** Everything that stands between one group and each host. */
import { valuesOf } from '../../model/constraints.ts';
import { ensure } from '../../model/maps.ts';
import { WHOLE_GPU } from '../../model/resources.ts';
import type { Config } from '../../model/task.ts';
import type { VetoView, WhyGroup } from '../../protocol/rest.ts';
import { couldEverHold, gatheringAgainst, offerTo } from '../state/fit.ts';
import type { HostEntry } from '../state/host-entry.ts';
import type { Ledger } from '../state/ledger.ts';
import { mostOfEach } from '../../model/room.ts';
import {
  constraintVetoes,
  NO_SIBLINGS,
  reasonOf,
  resourceVetoes,
  type Veto,
} from '../rules/rules.ts';
import { constraintText, counted, needText, roughly, viewOfVeto } from './words.ts';

export interface Assessment {
  readonly entry: HostEntry;
  /** All of them, where placement stops at the first constraint that fails. */
  readonly vetoes: readonly Veto[];
}

export function assessHost(ledger: Ledger, config: Config, entry: HostEntry): Assessment {
  const demand = ledger.demandOf(config);
  const unmet = constraintVetoes(entry.host, demand, ledger.siblingsOf(config.job));
  const short = resourceVetoes(demand.need, offerTo(ledger, entry, config));
  return { entry, vetoes: unmet.concat(short) };
}

export function assess(ledger: Ledger, config: Config): Assessment[] {
  return ledger
    .hosts()
    .filter((entry) => entry.link === 'up')
    .map((entry) => assessHost(ledger, config, entry));
}

/** A host can look free and yet be short, so a shortage names those for whom room is held there. */
export function viewsOn(ledger: Ledger, config: Config, { entry, vetoes }: Assessment): VetoView[] {
  const gathering = gatheringAgainst(ledger, entry, config);
  const holders = entry.reservations
    .filter((held) => held.kind === 'preemption' || held === gathering)
    .map((held) => held.config.job);
  const note = ` (room there is held for ${[...new Set(holders)].join(', ')})`;
  return vetoes.map((veto) => {
    const view = viewOfVeto(veto, entry.host, config.spec, ledger.demandOf(config));
    if (!('free' in veto)) return view;
    const devices = veto.resource === 'gpu' ? devicesNote(entry) : '';
    return { ...view, detail: view.detail + devices + (holders.length > 0 ? note : '') };
  });
}

/** Parts of different devices do not add up, which is not seen from the host's total. */
function devicesNote({ host, usage }: HostEntry): string {
  const free = usage.freeGpus(host);
  if (free.filter((part) => part > 0).length < 2 || free.every((part) => part % WHOLE_GPU === 0))
    return '';
  const parts = free.map((part) => roughly('gpu', part)).join(', ');
  return ` (its devices have ${parts} free, and parts of two do not add up)`;
}

interface Obstacle {
  /** Of a shortage, the least. */
  best: Veto;
  hosts: number;
  /** Those of them that lack the attribute altogether. */
  lacking: number;
}

function obstaclesOn(hosts: readonly Assessment[]): Obstacle[] {
  const found = new Map<string, Obstacle>();
  for (const { entry, vetoes } of hosts) {
    for (const veto of vetoes) {
      const obstacle = ensure(found, reasonOf(veto), () => ({ best: veto, hosts: 0, lacking: 0 }));
      obstacle.hosts++;
      if ('attribute' in veto && valuesOf(entry.host.attributes, veto.attribute).length === 0)
        obstacle.lacking++;
      if ('free' in veto && 'free' in obstacle.best && veto.free > obstacle.best.free)
        obstacle.best = veto;
    }
  }
  return [...found.values()];
}

/** Each obstacle with the hosts that it rules out, most first. */
export function countObstacles(
  ledger: Ledger,
  config: Config,
  hosts: readonly Assessment[],
): WhyGroup['obstacles'] {
  return obstaclesOn(hosts)
    .sort((a, b) => b.hosts - a.hosts)
    .map((obstacle) => ({
      reason: reasonOf(obstacle.best),
      hosts: obstacle.hosts,
      detail: obstacleDetail(ledger, config, obstacle),
    }));
}

function obstacleDetail(
  ledger: Ledger,
  config: Config,
  { best, hosts, lacking }: Obstacle,
): string | undefined {
  if ('attribute' in best) {
    const asks = `the job asks for ${constraintText(config.spec, best.attribute)}`;
    if (lacking === 0) return asks;
    return `${asks}; the attribute is missing on ${lacking === hosts ? 'these' : counted(lacking, 'host')}`;
  }
  if (!('free' in best)) return undefined;
  const has = best.free > 0 ? `the best has ${roughly(best.resource, best.free)}` : 'none has any';
  return `needs ${needText(best, ledger.demandOf(config))}; ${has} free`;
}

function stateBehind(veto: Veto): string {
  if (veto.code !== 'MAINTENANCE') return 'dedicated';
  return veto.closed === undefined ? 'in maintenance' : `closed (${veto.closed})`;
}

/** Where constraints rule out every host: those that do so alone or else all, which do so together. */
function unmetEverywhere({ spec }: Config, hosts: readonly Assessment[]): string[] {
  const named = ({ best }: Obstacle): string => {
    if ('attribute' in best) return constraintText(spec, best.attribute);
    return `not ${stateBehind(best)}`;
  };
  const obstacles = obstaclesOn(hosts);
  const alone = obstacles.filter((obstacle) => obstacle.hosts === hosts.length);
  if (alone.length === 0) return [`no one host satisfies ${obstacles.map(named).join(' and ')}`];
  return alone.map((obstacle) => {
    const { best, lacking } = obstacle;
    if (!('attribute' in best)) return `every host is ${stateBehind(best)}`;
    return lacking === hosts.length
      ? `no host has the attribute ${best.attribute}`
      : `no host satisfies ${named(obstacle)}`;
  });
}

/** The host as it will be once its fault has passed. */
export const ifWell = (entry: HostEntry): HostEntry =>
  entry.host.fault === undefined ? entry : { ...entry, host: { ...entry.host, fault: undefined } };

/** Why no known host could hold such a task even if it were empty. Undefined if one could. */
export function whyNever(ledger: Ledger, config: Config): string | undefined {
  const demand = ledger.demandOf(config);
  if (ledger.hostCount === 0 || ledger.someHost((entry) => couldEverHold(ifWell(entry), demand))) {
    return undefined;
  }
  const hosts = ledger
    .hosts()
    .map(ifWell)
    .map((entry) => ({ entry, vetoes: constraintVetoes(entry.host, demand, NO_SIBLINGS) }));
  const allowed = hosts.filter(({ vetoes }) => vetoes.length === 0);
  const causes = allowed.length === 0 ? unmetEverywhere(config, hosts) : [];
  const which =
    allowed.length > 0 && allowed.length < hosts.length ? 'host that it may use' : 'host';
  const largest = (allowed.length > 0 ? allowed : hosts)
    .map(({ entry }) => entry.capacity)
    .reduce(mostOfEach);
  for (const veto of resourceVetoes(demand.need, largest)) {
    if (!('free' in veto)) continue;
    const has =
      veto.free > 0
        ? `the largest ${which} has ${roughly(veto.resource, veto.free)}`
        : `no ${which} has any`;
    causes.push(`it needs ${needText(veto, demand)} and ${has}`);
  }
  return causes.join('; ') || 'no one host has all of the resources that it needs';
}
