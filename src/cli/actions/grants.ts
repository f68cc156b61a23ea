import { BorealClient } from '../../client/client.ts';
import { EVERY } from '../../model/access.ts';
import type { GrantKey } from '../../protocol/grants.ts';
import { UsageError } from '../failure.ts';
import { collect } from '../iterate.ts';
import { type Output, show } from '../output.ts';
import { grantLine, grantsView } from '../views/access.ts';

interface GrantFlags extends Output {
  readonly everyone?: boolean;
  readonly role?: string[];
  readonly allRoles?: boolean;
}

function grantsMeant(token: string | undefined, flags: GrantFlags): GrantKey[] {
  if (!token === !flags.everyone) throw new UsageError('give either a token or --everyone');
  if (!flags.role === !flags.allRoles) throw new UsageError('give either --role or --all-roles');
  return [...new Set(flags.role ?? [EVERY])].map((role) => ({ holder: token ?? EVERY, role }));
}

export async function addGrants(token: string | undefined, flags: GrantFlags): Promise<void> {
  const meant = grantsMeant(token, flags);
  const client = new BorealClient();
  const grants = [];
  for (const grant of meant) grants.push(await client.addGrant(grant));
  show(flags, { grants }, (all) => all.grants.map((grant) => `Granted: ${grantLine(grant)}.`));
}

export async function removeGrants(token: string | undefined, flags: GrantFlags): Promise<void> {
  const removed = grantsMeant(token, flags);
  const client = new BorealClient();
  for (const grant of removed) await client.removeGrant(grant);
  show(flags, { removed }, (all) => all.removed.map((grant) => `Removed: ${grantLine(grant)}.`));
}

export async function listGrants(holder: string | undefined, output: Output): Promise<void> {
  show(output, { grants: await collect(new BorealClient().grants({ holder })) }, grantsView);
}
