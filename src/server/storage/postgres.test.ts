/** The lease and its fence, on real PostgreSQL. database.test.ts has what SQLite shares. */
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { eventually } from '../../../test/support/cluster.ts';
import { change, postgres } from '../../../test/support/databases.ts';
import { PostgresCandidate } from './postgres-candidate.ts';

const LONG_MS = 60_000;

function candidateAt(url, leaseMs = LONG_MS) {
  const candidate = new PostgresCandidate({ url, leaseMs });
  onTestFinished(() => candidate.close());
  return candidate;
}

const job = (n) => [change('jobs', [1], [], [`{"n":${n}}`])];
const win = (candidate, url) =>
  eventually(async () => expect(await candidate.stand(url)).toHaveProperty('terms'));

/** A way to PostgreSQL that can hang up on its client at the worst moment. */
async function faultyLink(url) {
  const target = new URL(url);
  const link = { next: undefined, deliverLate: undefined };
  const sockets = [];
  const server = createServer((near) => {
    const far = connect(Number(target.port), target.hostname);
    for (const socket of [near, far]) sockets.push(socket.on('error', () => {}));
    far.pipe(near);
    near.on('data', (data) => {
      const fault = link.next;
      link.next = undefined;
      if (!fault) return far.write(data);
      far.unpipe();
      link.deliverLate = () => (far.write(data), once(far.resume(), 'data'));
      if (fault === 'request is delayed') near.destroy();
      else void link.deliverLate().then(() => near.destroy());
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return Object.assign(link, { url: url.replace(target.port, server.address().port) });
}

test('of servers that start together on an empty database, one leads and the rest know it', async (context) => {
  const url = await (await postgres(context)).createDatabase();
  const candidates = [0, 1, 2, 3].map(() => candidateAt(url));
  const results = await Promise.all(candidates.map((each, i) => each.stand(`http://s${i}`)));

  const winners = results.flatMap((result, i) => (result?.terms ? [i] : []));
  expect(winners).toHaveLength(1);
  const leader = { url: `http://s${winners[0]}`, epoch: results[winners[0]].terms[0].epoch };
  expect(await candidateAt(url).stand('http://late')).toEqual(leader);
});

test('a lease that is not renewed runs out, and its holder can then neither write nor read', async (context) => {
  const url = await (await postgres(context)).createDatabase();
  const [paused, next] = [candidateAt(url, 2000), candidateAt(url)];
  await win(paused, 'http://paused');
  await paused.commit(job(1));
  await win(next, 'http://next');

  await eventually(() => expect(paused.commit(job(2))).rejects.toThrow('has taken over'));
  await expect(paused.read('jobs', 0)).rejects.toThrow('has taken over');
  await expect(paused.renew()).rejects.toThrow('has taken over');
  await paused.resign();
  expect((await next.read('jobs', 0)).data).toEqual(['{"n":1}']);
  expect(await paused.stand('http://paused')).toMatchObject({ url: 'http://next' });
});

test("a lease ends with its holder's connection, but not with a restart of PostgreSQL", async (context) => {
  const server = await postgres(context);
  const url = await server.createDatabase();
  const [first, second] = [candidateAt(url, 10 * LONG_MS), candidateAt(url)];
  await first.stand('http://first');
  await server.stop('crash');
  await server.start();

  expect(await eventually(() => second.stand('http://second'))).toMatchObject({
    url: 'http://first',
  });
  await eventually(() => first.commit(job(1)));
  await first.close();
  await win(second, 'http://second');
});

test.for(['answer is lost', 'request is delayed'])(
  'a commit whose %s is settled by its repeat, and cannot undo a later one',
  async (fault, context) => {
    const server = await postgres(context);
    const url = await server.createDatabase();
    const link = await faultyLink(url);
    const leader = candidateAt(link.url);
    await leader.stand('http://leader');
    const stored = async () => (await server.query('SELECT data FROM boreal.jobs', url))[0]?.data;

    link.next = fault;
    await expect(leader.commit(job(1))).rejects.toThrow();
    expect(await stored()).toBe(fault === 'answer is lost' ? '{"n":1}' : undefined);
    await leader.renew();
    await leader.commit(job(1));
    expect(await stored()).toBe('{"n":1}');
    await leader.commit(job(2));
    if (fault === 'request is delayed') await link.deliverLate();

    expect(await stored()).toBe('{"n":2}');
    await leader.commit(job(3));
  },
);

test('a leader notices that PostgreSQL has forgotten a commit, and the epoch still rises', async (context) => {
  const server = await postgres(context);
  const url = await server.createDatabase();
  const leader = candidateAt(url);
  const { terms } = await leader.stand('http://leader');
  await leader.commit(job(1));
  // As after the promotion of a replica that was behind.
  await server.query('UPDATE boreal.cluster SET commits = 0', url);
  await expect(leader.commit(job(2))).rejects.toThrow('lost writes that it had confirmed');

  await server.query(
    "DELETE FROM boreal.terms; UPDATE boreal.cluster SET epoch = 7, lease = '0'",
    url,
  );
  expect((await leader.stand('http://leader')).terms[0].epoch).toBeGreaterThan(terms[0].epoch);
});

test('a leader that cannot reach PostgreSQL for a whole lease gives up', async (context) => {
  const server = await postgres(context);
  const leader = candidateAt(await server.createDatabase(), 2000);
  await win(leader, 'http://leader');
  await server.stop();
  onTestFinished(() => server.start());

  await eventually(() => expect(leader.renew()).rejects.toThrow('lease could not be renewed'));
});

test('what is wrong with a database is named, and its password is not', async (context) => {
  const server = await postgres(context);
  const url = (await server.createDatabase()).replace('@', ':hunter2@');
  const latin = await server.createDatabase("ENCODING 'LATIN1' TEMPLATE template0");
  const cases = [
    [`${url}x`, 'does not exist; create that database'],
    [url.replace('//', '//x'), 'check the user in --database'],
    [url.replace(/\w+$/, 'postgres'), 'permission denied .*; let the user own the database'],
    [latin, 'its encoding is LATIN1; create a database in UTF8'],
  ];
  for (const [wrong, message] of cases) {
    const error = await candidateAt(wrong)
      .stand('http://s')
      .catch((thrown) => thrown);
    expect(error.message).toMatch(new RegExp(`^Cannot use PostgreSQL at 127.0.0.1:.*${message}`));
    expect(error.message).not.toContain('hunter2');
  }
});

test('a connection whose server is made read-only is given up, and made anew', async (context) => {
  const server = await postgres(context);
  const url = await server.createDatabase();
  const leader = candidateAt(url);
  await leader.stand('http://a');
  const readOnly = async (value) => {
    await server.query(`ALTER SYSTEM SET default_transaction_read_only = ${value}`);
    await server.query('SELECT pg_reload_conf()');
  };

  await readOnly('on');
  onTestFinished(() => readOnly('off'));
  await eventually(() =>
    expect(leader.commit(job(1))).rejects.toThrow('it is read-only; name the'),
  );
  await readOnly('off');
  await eventually(() => leader.commit(job(2)));
});
