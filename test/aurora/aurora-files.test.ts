import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { eventually, startCluster } from '../support/cluster.ts';
import { said } from '../support/commands.ts';
import { needPython } from '../support/python.ts';

needPython();

const SERVICE = `
print 'loading'
server = """
import http.server, os, sys
class Handler(http.server.BaseHTTPRequestHandler):
  def do_GET(self):
    self.send_response(200); self.end_headers(); self.wfile.write(b'OK')
  def do_POST(self):
    self.do_GET(); print(self.path, flush=True); os._exit(0)
http.server.HTTPServer(('127.0.0.1', {{thermos.ports[health]}}), Handler).serve_forever()
"""
write = Process(name='write', cmdline="""
  echo 'export WORD={{word}}' > .thermos_profile
  cat > server.py <<'END'%sEND""" % server)
serve = Process(name='serve', cmdline="""
  [[ -n $BASH ]] && echo $WORD '{{mesos.instance}} {{mesos.hostname}} {{thermos.ports[http]}}'
  exec python3 server.py""")
tidy = Process(name='tidy', cmdline='echo tidied', final=True)

jobs = [Service(
  cluster='west', role='test', name='web', contact='{{who}}', announce=Announcer(portmap={'health': 'http'}),
  task=Task(processes=[write, serve, tidy], constraints=order(write, serve),
            resources=Resources(cpu=0.1, ram=64*MB, disk=64*MB)))]
`;

test('a .aurora service runs, is unchanged by other words or by conversion, and is told to quit', async () => {
  const { boreal, json, client, dir, file: write, tasks } = await startCluster();
  const file = join(dir, 'web.aurora');
  writeFileSync(file, SERVICE);
  const as = (who, word = 'hello') => [file, '--bind', `word=${word}`, '--bind', `who=${who}`];
  const key = 'test/devel/web';

  const ran = await boreal('run', ...as('ann'));
  expect(ran).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('not carried over: the contact'),
  });
  const [task] = await tasks();
  expect(task).toMatchObject({ status: 'RUNNING' });
  expect(await boreal('logs', key, '--process', 'serve')).toMatchObject(
    said(0, `hello 0 h1 ${task?.ports.http}\n`),
  );

  const unchanged = { jobs: [{ result: 'unchanged', version: 1 }] };
  expect(await json('run', '--detach', ...as('bob'))).toMatchObject(unchanged);
  expect((await client.getJob(key)).job.aurora).toContain('"contactEmail":"bob"');
  const plan = await json('plan', ...as('ann', 'other'));
  expect(JSON.stringify(plan.jobs[0].diff)).not.toContain('aurora');

  const converted = await boreal('convert', ...as('ann'));
  expect(converted.stdout).toMatch(/^role: test\n/);
  expect(converted.stdout).not.toMatch(/priority|aurora|partition/);
  expect(await json('run', '--detach', write(converted.stdout))).toMatchObject(unchanged);

  await boreal('stop', key);
  expect(await boreal('logs', key)).toMatchObject(said(0, /quitquitquit[^]*tidied/));
});

test('an artifact with no checksum is fetched anew for each task', async () => {
  let fetches = 0;
  const server = createServer((_, response) => response.end(`copy ${++fetches}\n`));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/data`;
  const { boreal, file } = await startCluster();
  const artifacts = [{ url, checksum: 'none' }];
  await boreal(
    'run',
    file({
      role: 'test',
      name: 'get',
      kind: 'batch',
      instances: 2,
      command: 'cat data',
      artifacts,
    }),
  );
  await eventually(async () => {
    expect((await boreal('logs', 'test/devel/get')).stdout.match(/copy \d/g)?.sort()).toEqual([
      'copy 1',
      'copy 2',
    ]);
  });
});
