/** Tab, pressed in real shells on a terminal. */
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { symlinkSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { CLI, eventually, startCluster, workspace } from '../support/cluster.ts';
import { hosts, job } from '../support/commands.ts';
import { directoryWith } from '../support/files.ts';

const SHELLS = [
  ['bash', 'bash --norc -i', 'source <(boreal completion bash)'],
  ['zsh', 'zsh -f -i', 'bindkey -e; autoload compinit; compinit -uD; . <(boreal completion zsh)'],
  ['fish', 'fish --no-config --private -i', 'boreal completion fish | source'],
];

const LINES = [
  ['ho\tdr\t--dea\t', '<host><drain><--deadline>'],
  ['completion z\t', '<completion><zsh>'],
  ['run --job a:b --bind c=d my\t', '<run><--job><a:b><--bind><c=d><my job.yaml>'],
  ['server --driver=ku\t', '<server><--driver=kubernetes>'],
  ['server --config=my\t', '<server><--config=my job.yaml>'],
];

test.for(SHELLS)('in %s', async ([shell, start, load], { skip }) => {
  const isMissing = ['script', shell].some((name) => spawnSync(name, ['--version']).error);
  if (!process.env.CI) skip(isMissing, `needs script and ${shell}`);
  const home = directoryWith({ 'my job.yaml': '' });
  symlinkSync(CLI, join(home, 'boreal'));
  const env = { PATH: `${home}:${process.env.PATH}`, HOME: home, TERM: 'vt100' };
  const terminal = spawn('script', ['-qc', start, '/dev/null'], { cwd: home, env });
  const ended = once(terminal, 'close');
  onTestFinished(async () => {
    terminal.kill('SIGKILL');
    await ended;
  });
  let screen = '';
  terminal.stdout.on('data', (text) => (screen += text));
  const type = async (keys, expected) => {
    terminal.stdin.write(keys);
    await eventually(() => expect(screen).toContain(expected));
  };

  await type(`${load}; printf '<%s>' loaded\n`, '<loaded>');
  // Ctrl-A goes to the start of the line, to print it rather than run it.
  for (const [keys, words] of LINES) await type(`boreal ${keys}\x01printf '<%s>' \n`, words);
  // A shell that is hung up on writes its history later, while its home is being removed.
  terminal.stdin.write('exit\n');
  await ended;
});

const offered = async ({ boreal }, line) =>
  (await boreal('__complete', '--', ...line.split(' '))).stdout.match(/^[^\t\n]+/gm) ?? [];

test.each([
  ['help qu', ['queue', 'quota']],
  ['server --driver ag', ['agents']],
  ['server --driver=', ['agents', 'kubernetes', 'mesos']],
  ['run --json=', []],
  ['server --config ', [':files']],
  ['agent --data-dir reset --cp', ['--cpu']],
  ['scale web ', []],
  ['exec web -- ls -', []],
  ['__', []],
])('after %j come %j', async (line, words) => {
  expect(await offered(workspace(), line)).toEqual(words);
});

test('jobs and hosts come from the server', async () => {
  const cluster = await startCluster({ agentArgs: false });
  await cluster.simulate(hosts(2, 1));
  await cluster.client.apply([job('web'), job('api')]);
  expect((await offered(cluster, 'logs -f w')).sort()).toEqual([
    'web',
    'www/devel/api',
    'www/devel/web',
  ]);
  expect((await offered(cluster, 'host drain s0 ')).sort()).toEqual(['s0', 's1']);
});

test('a server that never answers does not hold up the shell', async () => {
  const server = createServer((socket) => socket.resume()).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const space = workspace();
  space.env.BOREAL_ADDR = `http://127.0.0.1:${server.address().port}`;
  expect(await space.boreal('__complete', '--', 'why', '')).toMatchObject({ code: 0, stdout: '' });
});
