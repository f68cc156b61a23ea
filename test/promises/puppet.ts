/** An agent with no will of its own, on the wire's own words: it shares no code with the product. */
import { once } from 'node:events';
import { WebSocket } from 'ws';
import type { Server } from './frozen.ts';

export async function dialAs({ url, agentToken }: Server, host: string, path = '/v1/agent') {
  const socket = new WebSocket(url.replace('http', 'ws') + path, {
    headers: {
      authorization: `Bearer ${agentToken}`,
      'boreal-host': host,
      'boreal-credential': `the credential of ${host}`,
    },
  });
  await once(socket, 'open');
  return socket.on('error', () => {});
}

/** Sends `hello`, and answers each message with the statuses that `react` gives. */
export async function puppet(server: Server, hello, react: (message) => object[]) {
  const socket = await dialAs(server, hello.host.name);
  const send = (message: object) => socket.send(JSON.stringify(message));
  const heard = [];
  socket.on('message', (data: Buffer) => {
    const message = JSON.parse(data.toString());
    heard.push(message);
    const updates = react(message);
    if (updates.length > 0) send({ type: 'statuses', updates });
  });
  const beat = setInterval(() => send({ type: 'heartbeat', fault: hello.host.fault }), 5000);
  socket.once('close', () => clearInterval(beat));
  send(hello);
  await once(socket, 'message');
  if (heard[0].type !== 'welcome') throw new Error(heard[0].message);
  return { socket, send, heard };
}
