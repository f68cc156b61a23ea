/** Where a check finds a task: at the address to which its clients' traffic comes. */
import { lookup } from 'node:dns/promises';
import { networkInterfaces } from 'node:os';
import { isLoopback } from '../../protocol/addresses.ts';

export interface HostAddress {
  /** What discovery gives: an IP address or a name. */
  readonly listed: string;
  /** The one by which the host is connected to its cluster. */
  readonly connected: string;
}

const found = new WeakMap<HostAddress, Promise<string>>();

/**
 * The listed address, if this machine has it. Otherwise a router translates it, perhaps only for
 * outside traffic, so the connected address is used. A name is looked up once, so that a DNS outage
 * fails no check.
 */
export function arrivalAddress(address: HostAddress): Promise<string> {
  const arrival = found.get(address) ?? find(address).catch(() => address.connected);
  found.set(address, arrival);
  return arrival;
}

async function find({ listed, connected }: HostAddress): Promise<string> {
  if (isLoopback(listed)) return listed;
  const own = Object.values(networkInterfaces()).flatMap((each) => each ?? []);
  // Many hosts give their own name a loopback address, which is not what clients get for it.
  const isOwn = (address: string): boolean =>
    !isLoopback(address) && own.some((each) => each.address === address);
  const all = await lookup(listed, { all: true });
  return all.find(({ address }) => isOwn(address))?.address ?? connected;
}
