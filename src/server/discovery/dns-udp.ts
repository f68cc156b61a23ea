/**
 * DNS over UDP. A client drops an answer that comes from another address than it asked, and a socket
 * on 0.0.0.0 or :: cannot tell which that was. So each of the host's addresses gets a socket.
 */
import { createSocket, type Socket } from 'node:dgram';
import { once } from 'node:events';
import { isIPv6 } from 'node:net';
import { networkInterfaces } from 'node:os';
import { SECOND } from '../../model/clock.ts';
import { RepeatedWarning, type Log } from '../../model/log.ts';

/** Questions that wait for a job's first look-up. Further ones are dropped, and asked again. */
const MAX_WAITING = 1000;
/** How soon an address that is new on the host, such as a floating one, is served. */
const RESCAN_MS = SECOND;

function addressesBehind(host: string): string[] {
  if (host !== '0.0.0.0' && host !== '::') return [host];
  return Object.entries(networkInterfaces()).flatMap(([name, addresses = []]) =>
    addresses
      .filter(({ family }) => host === '::' || family === 'IPv4')
      .map(({ address, scopeid }) => (scopeid ? `${address}%${name}` : address)),
  );
}

/** Resolves to the function that stops it. */
export async function serveUdp(
  host: string,
  port: number,
  reply: (message: Buffer) => Promise<Buffer | undefined>,
  log: Log,
): Promise<() => void> {
  const sockets = new Map<string, Socket>();
  let waiting = 0;

  function drop(address: string): void {
    sockets.get(address)?.close();
    sockets.delete(address);
  }

  async function bind(address: string): Promise<void> {
    const socket = createSocket(isIPv6(address) ? 'udp6' : 'udp4');
    sockets.set(address, socket);
    // If a reply cannot be sent, the client asks again.
    socket.on('error', () => {});
    socket.on('message', (message, sender) => {
      if (waiting >= MAX_WAITING || sender.port === 0) return;
      waiting++;
      void reply(message).then((answer) => {
        waiting--;
        const isOpen = sockets.get(address) === socket;
        if (answer && isOpen) socket.send(answer, sender.port, sender.address);
      });
    });
    await once(socket.bind(port, address), 'listening').catch((error: NodeJS.ErrnoException) => {
      drop(address);
      // A new IPv6 address is listed before it can be used.
      if (error.code !== 'EADDRNOTAVAIL') throw error;
    });
  }

  async function scan(): Promise<void> {
    const addresses = new Set(addressesBehind(host));
    for (const address of sockets.keys()) if (!addresses.has(address)) drop(address);
    await Promise.all([...addresses].filter((address) => !sockets.has(address)).map(bind));
  }

  const warning = new RepeatedWarning(log, 'Cannot serve DNS over UDP on a new address');
  const rescans = setInterval(() => {
    scan().then(
      () => warning.withdraw(),
      (error: unknown) => warning.raise(error),
    );
  }, RESCAN_MS).unref();
  const close = (): void => {
    clearInterval(rescans);
    for (const address of sockets.keys()) drop(address);
  };
  try {
    await scan();
    return close;
  } catch (error) {
    close();
    throw error;
  }
}
