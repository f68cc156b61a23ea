/** A real PostgreSQL and its streaming standby change places beneath real servers. */
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { expect, onTestFinished, test } from 'vitest';
import { eventually, printed, startCluster } from '../support/cluster.ts';
import { POSTGRES_BIN, Postgres } from '../support/postgres.ts';

const job = (name) => ({ role: 'www', name, command: 'serve' });

async function started(server) {
  onTestFinished(() => server.close());
  await server.start();
  return server;
}

/** As with a name in DNS, a move affects only new connections. */
async function movableAddress(server) {
  const address = { server };
  const relay = createServer((near) => {
    pipeline(near, connect(address.server.port, '127.0.0.1'), near, () => {});
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void relay.close());
  return Object.assign(address, { port: relay.address().port });
}

async function serverWithJob(url) {
  const cluster = await startCluster({ serverArgs: ['--database', url], agentArgs: false });
  await cluster.client.apply([job('before')]);
  return cluster;
}

async function worksAgain({ client, url }) {
  await eventually(async () => {
    expect((await fetch(`${url}/leaderhealth`)).status).toBe(200);
    await client.apply([job('after')]);
  });
  expect(await client.status('www/devel/before')).toMatchObject({ version: 1 });
}

test('a server finds the new primary, behind one address or in a list', async ({ skip }) => {
  if (!process.env.CI) skip(!POSTGRES_BIN, "needs PostgreSQL: Debian's package postgresql");
  const first = await started(new Postgres());
  const [one, other] = [await first.createDatabase(), await first.createDatabase()];
  const second = await started(new Postgres('127.0.0.1', [], first));
  const address = await movableAddress(first);
  const [byAddress, byList] = await Promise.all([
    serverWithJob(one.replace(`:${first.port}`, `:${address.port}`)),
    serverWithJob(other.replace(`:${first.port}`, `:${first.port},127.0.0.1:${second.port}`)),
  ]);
  await eventually(async () =>
    expect(await first.query('SELECT state FROM pg_stat_replication')).toEqual([
      { state: 'streaming' },
    ]),
  );

  // An orderly stop sends the standby all that was written.
  await first.stop();
  first.write('standby.signal', '');
  await first.start();
  await second.query('SELECT pg_promote()');
  await printed(byAddress.server, /it is a replica/);
  address.server = second;

  await Promise.all([byAddress, byList].map(worksAgain));
});
