import { once } from 'node:events';
import { resolve } from 'node:path';
import { urlToHttpOptions } from 'node:url';
import type { DriverName } from '../../model/host.ts';
import { duration } from '../../model/units.ts';
import { advertisedUrl } from '../../server/advertise.ts';
import { period } from '../../server/config.ts';
import { addressSchema } from '../../server/listen.ts';
import { databaseUrl } from '../../server/open-storage.ts';
import { lowerBackgroundThreads } from '../../server/background-threads.ts';
import { startServer } from '../../server/server.ts';
import { UsageError } from '../failure.ts';
import { type Output, show } from '../output.ts';
import { joinCommand } from '../views/joining.ts';
import { parseFlag } from './flags.ts';
import { type TlsFlags, tlsSettingsOf } from './server-tls.ts';

interface ServerFlags extends Output, TlsFlags {
  readonly dataDir: string;
  readonly listen: string;
  readonly driver: DriverName;
  readonly kubeconfig?: string;
  readonly database?: string;
  readonly advertise?: string;
  readonly dnsListen?: string;
  readonly preemptionDelay?: string;
  readonly hostTimeout?: string;
  readonly secretsKey?: string;
  readonly lostSecretsKey?: string;
  readonly config?: string;
  readonly allowPlainHttp?: boolean;
}

export async function serve(flags: ServerFlags): Promise<void> {
  if (flags.kubeconfig !== undefined && flags.driver !== 'kubernetes') {
    throw new UsageError('--kubeconfig has no effect without --driver kubernetes; add that.');
  }
  const listen = parseFlag('--listen', addressSchema, flags.listen);
  const advertise = parseFlag('--advertise', advertisedUrl.optional(), flags.advertise);
  const advertisedHost = advertise && urlToHttpOptions(new URL(advertise)).hostname;
  lowerBackgroundThreads();
  const server = await startServer({
    dataDir: flags.dataDir,
    listen,
    driver: flags.driver,
    kubeconfig: flags.kubeconfig && resolve(flags.kubeconfig),
    tls: tlsSettingsOf(flags, advertisedHost ? [listen.host, advertisedHost] : [listen.host]),
    database: parseFlag('--database', databaseUrl.optional(), flags.database),
    advertise,
    dnsListen: parseFlag('--dns-listen', addressSchema.optional(), flags.dnsListen),
    allowPlainHttp: flags.allowPlainHttp,
    secrets: { keyFile: flags.secretsKey, lostKey: flags.lostSecretsKey },
    configFile: flags.config,
    settings: {
      preemptionDelayMs: parseFlag(
        '--preemption-delay',
        duration.optional(),
        flags.preemptionDelay,
      ),
      hostTimeoutMs: parseFlag('--host-timeout', period.optional(), flags.hostTimeout),
    },
  });
  const stopped = Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')]);
  // Anything but a terminal may be a log, where a token does not belong.
  const token = process.stdout.isTTY
    ? { text: server.agentToken }
    : { file: server.agentTokenFile };
  show(flags, { url: server.url, dns: server.dns, ca: server.pin }, ({ url, dns, ca }) => [
    ...(dns ? [`DNS is served on ${dns}.`] : []),
    ...(flags.driver === 'agents'
      ? [
          `Boreal is listening on ${url}. Add a host with:`,
          `  ${joinCommand({ server: server.advertised, ca, token })}`,
        ]
      : [`Boreal is listening on ${url}, and takes its hosts from ${flags.driver}.`]),
    ...(ca ? [`Clients need BOREAL_CA=${ca}`] : []),
  ]);
  const end = await Promise.race([stopped, server.failed]);
  await server.close();
  if (end instanceof Error) throw end;
}
