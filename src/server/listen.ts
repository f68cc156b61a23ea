import type { AddressInfo } from 'node:net';
import { Server as TlsServer } from 'node:tls';
import { z } from 'zod';
import { messageOf, Refusal } from '../model/errors.ts';
import { type Address, hostPort, hostToBind, isLoopback } from '../protocol/addresses.ts';
import type { App } from './api/route.ts';

/** `HOST:PORT`, with an IPv6 host in brackets. Port 0 takes any that is free. */
export const addressSchema = z.string().transform((text, context): Address => {
  const [, ipv6, name, port] = /^(?:\[([\da-f:.]+)\]|([\w.-]+)):(\d{1,5})$/i.exec(text) ?? [];
  const host = ipv6 ?? name;
  if (host && Number(port) <= 65_535) return { host, port: Number(port) };
  context.addIssue(`${JSON.stringify(text)} is not an address; write it like 127.0.0.1:8081`);
  return z.NEVER;
});

/** Many hosts dial at once after a restart. */
const BACKLOG = 4096;

export function checkPlainHttp({ host }: Address, allowed: boolean): void {
  if (allowed || isLoopback(host)) return;
  throw new Refusal(
    'invalid',
    `Tokens would cross the network unencrypted on ${host}; pass --tls, or --allow-plain-http on a network that you trust.`,
  );
}

/** Returns the server's URL. */
export async function listen(app: App, { host, port }: Address): Promise<string> {
  try {
    // One address, so that every connection reaches the server that handles upgrades.
    await app.listen({ host: hostToBind(host), port, backlog: BACKLOG });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EADDRINUSE') {
      throw new Refusal(
        'conflict',
        `${hostPort(host, port)} is already in use; stop what listens there, or choose another --listen.`,
      );
    }
    throw new Refusal(
      'unavailable',
      `Cannot listen on ${hostPort(host, port)} (${messageOf(error)}); choose another --listen.`,
    );
  }
  const bound = app.server.address() as AddressInfo;
  const scheme = app.server instanceof TlsServer ? 'https' : 'http';
  return `${scheme}://${hostPort(bound.address, bound.port)}`;
}
