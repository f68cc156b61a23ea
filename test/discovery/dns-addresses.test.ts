/** DNS on every address of a host that has several, in a network namespace with no way out. */
import { execFile, spawnSync } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

/** The client is connected, so the kernel drops an answer from any other address, as resolvers do. */
const SCRIPT = `
import { execSync } from 'node:child_process';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import dns from 'dns-packet';
import { serveDns } from './src/server/discovery/dns-server.ts';

const [host, ...addresses] = process.argv.slice(1);
const add = (address) => execSync('ip address add ' + address + ' dev lo');
async function ask(address) {
  const isV6 = address.includes(':');
  const client = createSocket(isV6 ? 'udp6' : 'udp4').on('error', () => {});
  await once(client.bind(0, isV6 ? '::1' : '127.0.0.1'), 'listening');
  await once((client.connect(53, address), client), 'connect');
  const question = dns.encode({ questions: [{ type: 'A', name: 'web.prod.www.boreal' }] });
  const asking = setInterval(() => client.send(question), 50);
  console.log(await new Promise((resolve) => client.on('message', (_, from) => resolve(from.address))));
  clearInterval(asking);
  client.close();
}

execSync('ip link set lo up');
add(addresses[0]);
const server = await serveDns({ host, port: 53 }, () => undefined, console);
await ask('127.0.0.1');
await ask(addresses[0]);
add(addresses[1]);
await ask(addresses[1]);
server.close();
`;

test.for([
  ['0.0.0.0', '192.0.2.1', '192.0.2.2'],
  ['::', '2001:db8::1', '192.0.2.2'],
])(
  'on %s, an answer comes from the address that was asked, even a new one',
  async (given, { skip }) => {
    const isEquipped = spawnSync('unshare', ['--net', 'ip', 'link']).status === 0;
    if (!process.env.CI) skip(!isEquipped, 'needs root and iproute2');
    const node = [process.execPath, '--import=tsx', '--input-type=module', '--eval', SCRIPT];

    const { stdout } = await promisify(execFile)('unshare', ['--net', ...node, ...given], {
      timeout: 30_000,
    });
    expect(stdout.trim().split('\n')).toEqual(['127.0.0.1', ...given.slice(1)]);
  },
);
