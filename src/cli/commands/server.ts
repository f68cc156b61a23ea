import { type Command, Option } from '@commander-js/extra-typings';
import { DRIVER_NAMES } from '../../model/host.ts';
import { AS_JSON, another } from './shared.ts';

export function addServerCommand(program: Command): void {
  program
    .command('server')
    .description('run the scheduler')
    .requiredOption('--data-dir <dir>', 'where to keep the database and the tokens')
    .option(
      '--listen <host:port>',
      'the address of the API, which agents use too',
      '127.0.0.1:8081',
    )
    .addOption(
      new Option('--database <url>', 'a PostgreSQL that servers share (default: SQLite)').env(
        'BOREAL_DATABASE',
      ),
    )
    .option('--advertise <url>', 'where other servers reach this one (default: from --listen)')
    .option('--dns-listen <host:port>', 'serve the addresses of healthy tasks over DNS here')
    .addOption(
      new Option('--driver <name>', 'what runs the tasks').choices(DRIVER_NAMES).default('agents'),
    )
    .option('--kubeconfig <file>', 'how to reach Kubernetes (default: as kubectl does)')
    .option(
      '--preemption-delay <duration>',
      'how long a task waits before it preempts (default: 10s)',
    )
    .option(
      '--host-timeout <duration>',
      'the silence after which a host is given up on (default: 60s)',
    )
    .option('--tls', "serve TLS under the cluster's own CA, which is made on the first start")
    .option(
      '--tls-name <name>',
      'with --tls, a further name for the certificate; may be repeated',
      another,
    )
    .option('--tls-cert <file>', 'serve TLS with this certificate and its chain instead')
    .option('--tls-key <file>', 'the key of --tls-cert')
    .option(
      '--tls-ca <file>',
      "the CA of the other servers' certificates (default: the public ones)",
    )
    .option('--secrets-key <file>', 'what encrypts secrets (default: secrets.key in --data-dir)')
    .option('--lost-secrets-key <id>', 'delete the secrets that were encrypted under this key')
    .option('--config <file>', 'further settings, in YAML or JSON')
    .option('--allow-plain-http', 'listen beyond this machine although nothing is encrypted')
    .option('--json', AS_JSON)
    .action(async (options) => (await import('../actions/server.ts')).serve(options));
}
