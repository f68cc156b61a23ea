/** Vetoes in sentences. */
import { SECOND } from '../../model/clock.ts';
import { toShortForm, valuesOf } from '../../model/constraints.ts';
import type { Host } from '../../model/host.ts';
import { featuresOf, type TaskSpec } from '../../model/job.ts';
import { formatAmount } from '../../model/resources.ts';
import { formatDuration } from '../../model/units.ts';
import type { VetoView } from '../../protocol/rest.ts';
import type { Demand } from '../rules/demand.ts';
import { reasonOf, type Shortage, scoreOf, type Veto } from '../rules/rules.ts';

type Shortfall = Extract<Veto, { code: 'INSUFFICIENT_RESOURCES' }>;

export function counted(count: number, noun: string): string {
  // Not toLocaleString, whose first call stalls the server while it loads its tables.
  const digits = String(count).replace(/\B(?=(\d{3})+$)/g, ',');
  return `${digits} ${noun}${count === 1 ? '' : 's'}`;
}

/** In whole seconds, unless it is less than one. */
export function waitText(ms: number): string {
  return formatDuration(ms < SECOND ? ms : Math.round(ms / SECOND) * SECOND);
}

/** What a task asks for, exactly: `2 cpu`, `1 revocable cpu`, `6GiB ram`, `3 ports`. */
export function needText({ resource, need }: Shortfall, { tier }: Demand): string {
  if (resource === 'ports') return counted(need, 'port');
  if (resource === 'places') return 'a place for one more task';
  const pool = resource === 'cpu' && tier.revocable ? 'revocable ' : '';
  return `${formatAmount(resource, need)} ${pool}${resource}`;
}

/** A size to three digits. Round what is free down and what is short up, so that neither flatters. */
export function roughly(resource: Shortage, amount: number, round = Math.floor): string {
  if (resource === 'ports' || resource === 'places') return String(amount);
  if (resource === 'cpu' || resource === 'gpu' || amount < 2 ** 10) {
    return formatAmount(resource, amount);
  }
  const [unit, mib] = amount < 2 ** 20 ? ['GiB', 2 ** 10] : ['TiB', 2 ** 20];
  const steps = amount < 10 * mib ? 100 : amount < 100 * mib ? 10 : 1;
  return `${round((amount * steps) / mib) / steps}${unit}`;
}

/** `rack limit:1`, `zone !a,b`. */
export function constraintText(spec: TaskSpec, attribute: string): string {
  const constraint = spec.constraints[attribute];
  if (!constraint) return `${attribute} ${featuresOf(spec).join(' and ')}`;
  const short = toShortForm(constraint);
  return `${attribute} ${typeof short === 'string' ? short : JSON.stringify(short)}`;
}

function detailOf(veto: Veto, host: Host, spec: TaskSpec, demand: Demand): string {
  const valuesText = (attribute: string): string => valuesOf(host.attributes, attribute).join(',');
  switch (veto.code) {
    case 'DEDICATED_CONSTRAINT_MISMATCH':
      return `it is dedicated to ${valuesText('dedicated')}`;
    case 'MAINTENANCE':
      return veto.closed ?? 'it takes no tasks during maintenance';
    case 'CONSTRAINT_MISMATCH': {
      const has = valuesText(veto.attribute);
      const fact = has
        ? `its ${veto.attribute} is ${has}`
        : `it has no ${veto.attribute} attribute`;
      return `the job asks for ${constraintText(spec, veto.attribute)}, and ${fact}`;
    }
    case 'LIMIT_NOT_SATISFIED':
      return `${veto.attribute} ${valuesText(veto.attribute)} already has the job's limit of ${veto.limit}`;
    case 'INSUFFICIENT_RESOURCES': {
      const { resource, need, free } = veto;
      if (free <= 0) return `needs ${needText(veto, demand)}, has none free`;
      const short = roughly(resource, need - free, Math.ceil);
      return `needs ${needText(veto, demand)}, has ${roughly(resource, free)} free: ${short} short`;
    }
  }
}

export function viewOfVeto(veto: Veto, host: Host, spec: TaskSpec, demand: Demand): VetoView {
  const words = {
    reason: reasonOf(veto),
    score: scoreOf(veto),
    detail: detailOf(veto, host, spec, demand),
  };
  if (veto.code === 'MAINTENANCE') return { code: veto.code, ...words };
  if (veto.code !== 'INSUFFICIENT_RESOURCES') return { ...veto, ...words };
  const unit = veto.resource === 'cpu' || veto.resource === 'gpu' ? 1000 : 1;
  return { ...veto, ...words, need: veto.need / unit, free: veto.free / unit };
}
