/** How agents, clients and standbys decide that a certificate is a server's. */
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { Agent, type AgentOptions, type RequestOptions } from 'node:https';
import type { Duplex } from 'node:stream';
import { checkServerIdentity, connect, createSecureContext } from 'node:tls';
import { SECOND } from '../model/clock.ts';
import { messageOf, Refusal } from '../model/errors.ts';
import { textOf } from '../model/text.ts';

/**
 * Every certificate that a cluster's own CA signs has this name. Whoever pins that CA checks it in
 * place of the address, which may be a load balancer's.
 */
export const SERVER_NAME = 'server.boreal.internal';

const PIN = /^sha256:[\da-f]{64}$/;
const HANDSHAKE_TIMEOUT_MS = 5 * SECOND;
const MAX_CHAIN = 10;

/** The SHA-256 fingerprint of a CA's certificate. */
export function pinOf({ fingerprint256 }: { readonly fingerprint256: string }): string {
  return `sha256:${fingerprint256.replaceAll(':', '').toLowerCase()}`;
}

export function trustingOwnCa(ca: string): AgentOptions {
  return {
    secureContext: createSecureContext({ ca }),
    checkServerIdentity: (_host, certificate) => checkServerIdentity(SERVER_NAME, certificate),
  };
}

/** `setting` is what the person typed the path after. */
export function trustingFile(setting: string, path: string): AgentOptions {
  try {
    const ca = textOf(readFileSync(path));
    // Parse it first: a TLS context would accept any text, and then trust nothing.
    pinOf(new X509Certificate(ca));
    return { secureContext: createSecureContext({ ca }) };
  } catch (error) {
    const cause = (error as NodeJS.ErrnoException).syscall
      ? messageOf(error)
      : `${path} holds no certificate`;
    throw new Refusal('invalid', `${setting}: ${cause}; give a CA's certificate in PEM`);
  }
}

/** Looks for the pinned certificate in the server's chain. It sends nothing, and so needs no trust. */
async function fetchCa({ host, port, servername }: RequestOptions, pin: string): Promise<string> {
  const socket = connect({
    host: host ?? undefined,
    port: Number(port),
    servername,
    rejectUnauthorized: false,
  });
  socket.setTimeout(HANDSHAKE_TIMEOUT_MS, () => socket.destroy(new Error('it does not answer')));
  try {
    await once(socket, 'secureConnect');
    let certificate = socket.getPeerCertificate(true);
    for (let i = 0; certificate?.raw && i < MAX_CHAIN; i++) {
      if (pinOf(certificate) === pin) return new X509Certificate(certificate.raw).toString();
      certificate = certificate.issuerCertificate;
    }
    throw Object.assign(new Error('its certificate is not from the pinned CA'), {
      code: 'CERT_NOT_PINNED',
    });
  } finally {
    socket.on('error', () => {}).destroy();
  }
}

/** Once it has the CA's certificate, it verifies every connection against that in the usual way. */
class PinningAgent extends Agent {
  readonly #pin: string;
  #trust: AgentOptions | undefined;

  constructor(pin: string, options: AgentOptions) {
    super(options);
    this.#pin = pin;
  }

  override createConnection(
    options: RequestOptions,
    done: (error: Error | null, socket?: Duplex) => void,
  ): Duplex | undefined {
    const open = (): Duplex => super.createConnection({ ...options, ...this.#trust })!;
    if (this.#trust) return open();
    fetchCa(options, this.#pin)
      .then((ca) => {
        this.#trust ??= trustingOwnCa(ca);
        return open();
      })
      .then((socket) => done(null, socket), done);
    return undefined;
  }
}

/** `ca` is a pin or a file. Nothing else is then trusted. */
export function agentTrusting(setting: string, ca: string, options: AgentOptions = {}): Agent {
  if (PIN.test(ca)) return new PinningAgent(ca, options);
  if (ca.startsWith('sha256:')) {
    throw new Refusal('invalid', `${setting}: a pin is sha256: and 64 hex digits; copy it again`);
  }
  return new Agent({ ...options, ...trustingFile(setting, ca) });
}
