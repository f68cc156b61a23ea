/**
 * A cloud's metadata service gives out the host's own credentials at a link-local address. Firewalls
 * often let only root reach it, and the agent must not lend that right to a job.
 */
import { lookup } from 'node:dns';
import { BlockList, isIP, isIPv6, type LookupFunction } from 'node:net';

const LINK_LOCAL = new BlockList();
LINK_LOCAL.addSubnet('169.254.0.0', 16);
LINK_LOCAL.addSubnet('fe80::', 10, 'ipv6');
// The IPv6 address of AWS's metadata service.
LINK_LOCAL.addSubnet('fd00:ec2::', 32, 'ipv6');

function refusalOf(addresses: readonly string[]): Error | undefined {
  const found = addresses.find((each) => LINK_LOCAL.check(each, isIPv6(each) ? 'ipv6' : 'ipv4'));
  if (found) return new Error(`${found} is a link-local address; serve the file from another`);
  return undefined;
}

/** For a request's `lookup`. It throws at once for an address, which Node would not look up. */
export function avoidingLinkLocal(
  { hostname }: URL,
  resolve: LookupFunction = lookup,
): LookupFunction {
  const literal = hostname.replace(/^\[|\]$/g, '');
  const refusal = isIP(literal) ? refusalOf([literal]) : undefined;
  if (refusal) throw refusal;
  return (name, options, done) =>
    resolve(name, options, (error, found, family) => {
      if (error) return done(error, found, family);
      const all = typeof found === 'string' ? [found] : found.map(({ address }) => address);
      done(refusalOf(all) ?? null, found, family);
    });
}
