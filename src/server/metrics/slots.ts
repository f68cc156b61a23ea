/** How many more tasks of four standard sizes the hosts have room for. */
import { valuesOf } from '../../model/constraints.ts';
import { plus, type Resources } from '../../model/resources.ts';
import { combine, NO_ROOM, type Room } from '../../model/room.ts';
import {
  type ClusterView,
  type HostEntry,
  type LedgerView,
  takesNewTasks,
} from '../../scheduler/index.ts';
import { STRIDE, type Work } from './slices.ts';
import { labelled, type Statistic } from './statistic.ts';

/** Aurora's, smallest first. */
export const SLOT_SIZES: readonly (Resources & { readonly name: string })[] = [
  { name: 'small', cpu: 1000, ram: 1024, disk: 4096, gpu: 0 },
  { name: 'medium', cpu: 4000, ram: 8192, disk: 16_384, gpu: 0 },
  { name: 'large', cpu: 8000, ram: 16_384, disk: 32_768, gpu: 0 },
  { name: 'xlarge', cpu: 16_000, ram: 32_768, disk: 65_536, gpu: 0 },
];

type Pools = Record<'ordinary' | 'revocable', number>;

/** The slots of one size on one kind of host. */
interface Count {
  readonly size: (typeof SLOT_SIZES)[number];
  readonly withOverhead: Resources;
  readonly dedicated: boolean;
  readonly empty: Pools;
  readonly fillable: Pools;
}

const fits = (cpu: number, room: Room, size: Resources): number =>
  Math.floor(Math.min(cpu / size.cpu, room.ram / size.ram, room.disk / size.disk));

/** What is not promised to a pending task, on a host that takes new ones. */
function unpromised(ledger: LedgerView, entry: HostEntry): Room {
  if (!takesNewTasks(entry.host)) return NO_ROOM;
  return entry.holds
    .filter(({ kind }) => kind === 'backfill')
    .reduce((room, { config }) => combine(room, ledger.demandOf(config).need, -1), entry.offer);
}

function addHost(ledger: LedgerView, entry: HostEntry, counts: readonly Count[]): void {
  const dedicated = valuesOf(entry.host.attributes, 'dedicated').length > 0;
  const free = entry.usage.roomOn(entry.host);
  const open = unpromised(ledger, entry);
  for (const count of counts) {
    if (count.dedicated !== dedicated) continue;
    const { size, withOverhead, empty, fillable } = count;
    empty.ordinary += fits(free.cpu, free, size);
    empty.revocable += fits(free.revocableCpu, free, size);
    // The two pools share RAM and disk, so revocable slots get what ordinary ones leave.
    const ordinary = fits(open.cpu, open, withOverhead);
    const withAnyCpu = fits(Infinity, open, withOverhead);
    fillable.ordinary += ordinary;
    fillable.revocable += Math.min(
      fits(open.revocableCpu, open, withOverhead),
      withAnyCpu - ordinary,
    );
  }
}

export function* countSlots({ ledger, driver }: ClusterView): Work<Statistic[]> {
  const counts = [false, true].flatMap((dedicated) =>
    SLOT_SIZES.map((size) => ({
      size,
      withOverhead: plus(size, driver.overhead),
      dedicated,
      empty: { ordinary: 0, revocable: 0 },
      fillable: { ordinary: 0, revocable: 0 },
    })),
  );
  let seen = 0;
  for (const entry of ledger.hosts()) {
    if (entry.link === 'up') addHost(ledger, entry, counts);
    if (++seen % STRIDE === 0) yield;
  }
  return [
    slotStatistic(counts, 'empty', 'Slots in the free resources of connected hosts.'),
    slotStatistic(
      counts,
      'fillable',
      'Slots that tasks could take now: less maintenance, reservations and overhead.',
    ),
  ];
}

function slotStatistic(counts: Count[], kind: 'empty' | 'fillable', help: string): Statistic {
  return labelled({
    name: `boreal_${kind}_slots`,
    help,
    *read() {
      for (const count of counts) {
        const hosts = count.dedicated ? 'dedicated' : 'shared';
        for (const [pool, slots] of Object.entries(count[kind])) {
          yield [{ size: count.size.name, hosts, pool }, slots];
        }
      }
    },
    flat: ({ size, hosts, pool }) =>
      `${kind}_slots_${hosts === 'dedicated' ? 'dedicated_' : ''}${pool === 'revocable' ? 'revocable_' : ''}${size}`,
  });
}
