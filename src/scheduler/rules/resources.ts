import { formatAmount } from '../../model/resources.ts';
import { covers, type Room, SCALE } from '../../model/room.ts';
import { counted } from '../../model/words.ts';
import { PASS, type Rule } from './rule.ts';

const code = 'INSUFFICIENT_RESOURCES';

export interface Shortage {
  readonly code: typeof code;
  readonly resource: keyof typeof SCALE;
  /** It is the revocable pool of CPU that is short. */
  readonly revocable: boolean;
  readonly need: number;
  readonly free: number;
}

export const RESOURCE_LABELS = {
  cpu: 'CPU',
  ram: 'RAM',
  disk: 'disk',
  gpu: 'GPU',
  ports: 'ports',
  places: 'places',
};

export function shortagesOf(need: Room, room: Room): readonly Shortage[] {
  if (covers(room, need)) return PASS;
  const found: Shortage[] = [];
  const check = (
    resource: Shortage['resource'],
    need: number,
    free: number,
    revocable = false,
  ): void => {
    if (need > free) found.push({ code, resource, revocable, need, free });
  };
  check('cpu', need.cpu, room.cpu);
  check('cpu', need.revocableCpu, room.revocableCpu, true);
  check('ram', need.ram, room.ram);
  check('disk', need.disk, room.disk);
  check('ports', need.ports, room.ports);
  check('gpu', need.gpu, room.gpu);
  check('places', need.places, room.places);
  return found;
}

/** In thousandths of its resource's scale, neither rounded nor capped. */
export const shortfallOf = ({ need, free, resource }: Shortage): number =>
  (1000 * (need - free)) / SCALE[resource];

/** What a task asks for, exactly: `2 cpu`, `1 revocable cpu`, `6GiB ram`, `3 ports`. */
export function needText({ resource, revocable, need }: Shortage): string {
  if (resource === 'ports') return counted(need, 'port');
  if (resource === 'places') return 'a place for one more task';
  return `${formatAmount(resource, need)} ${revocable ? 'revocable ' : ''}${resource}`;
}

/**
 * A size to three digits. Round what is free down and what is short up, so that a host never looks
 * nearer than it is.
 */
export function roughly(
  resource: Shortage['resource'],
  amount: number,
  round = Math.floor,
): string {
  if (resource === 'ports' || resource === 'places') return String(amount);
  if (resource === 'cpu' || resource === 'gpu' || amount < 2 ** 10) {
    return formatAmount(resource, amount);
  }
  const [unit, mib] = amount < 2 ** 20 ? ['GiB', 2 ** 10] : ['TiB', 2 ** 20];
  const steps = amount < 10 * mib ? 100 : amount < 100 * mib ? 10 : 1;
  return `${round((amount * steps) / mib) / steps}${unit}`;
}

/** The host must have room for the task. */
export const resources: Rule<Room, Shortage> = {
  code,
  liftedBy: ['host', 'room'],
  wants: (_, need) => need,
  check: (need, { room }) => shortagesOf(need, room),
  reason: ({ resource }) => `Insufficient: ${RESOURCE_LABELS[resource]}`,
  detail(veto) {
    const { resource, need, free } = veto;
    if (free <= 0) return `needs ${needText(veto)}, has none free`;
    const short = roughly(resource, need - free, Math.ceil);
    return `needs ${needText(veto)}, has ${roughly(resource, free)} free: ${short} short`;
  },
  score: (veto) => Math.min(1000, Math.floor(shortfallOf(veto))),
};
