/** The API paths of jobs, hosts and other named things. */
import { Refusal } from '../model/errors.ts';
import type { GrantKey } from '../protocol/grants.ts';

/** A URL would drop `.` and `..`, escaped or not, and so reach another route. */
export function segment(name: string): string {
  if (/^\.{0,2}$/.test(name)) throw new Refusal('invalid', `"${name}" is not a name.`);
  return encodeURIComponent(name);
}

export const secretPath = (role: string, name: string): string =>
  `/v1/secrets/${segment(role)}/${segment(name)}`;

export const grantPath = ({ holder, role }: GrantKey): string =>
  `/v1/grants/${segment(holder)}/${segment(role)}`;

export function jobPath(job: string): string {
  const parts = job.split('/');
  if (parts.length !== 3) {
    throw new Refusal('invalid', `"${job}" is not a job key; write role/environment/name.`);
  }
  return `/v1/jobs/${parts.map(segment).join('/')}`;
}

export const taskPath = (id: string): string => `/v1/tasks/${segment(id)}`;
export const hostPath = (name: string): string => `/v1/hosts/${segment(name)}`;
export const quotaPath = (role: string): string => `/v1/quotas/${segment(role)}`;
