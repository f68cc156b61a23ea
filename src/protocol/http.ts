/** HTTP helpers that several parts of Boreal share. */
import { type IncomingHttpHeaders, STATUS_CODES } from 'node:http';
import type { Duplex } from 'node:stream';

/** A reply to an upgrade that is refused, or cannot be passed on. */
export function refuseUpgrade(socket: Duplex, status: number): void {
  const head = `HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nConnection: close\r\n\r\n`;
  socket.on('error', () => {}).end(head, () => socket.destroy());
}

export function takesGzip(headers: IncomingHttpHeaders): boolean {
  return /\bgzip\b(?!;q=0(,|$))/.test(headers['accept-encoding'] ?? '');
}
