/**
 * One ZooKeeper session. It has a thread to itself because the library throws from its socket's
 * callbacks at any reply that it does not expect, and cannot be closed while it connects.
 */
import { parentPort, workerData } from 'node:worker_threads';
import zookeeper from 'node-zookeeper-client';
import type { Reply, Request, SessionSettings } from './zookeeper.ts';

const { servers, sessionTimeout } = workerData as SessionSettings;
const client = zookeeper.createClient(servers.join(','), { sessionTimeout });

type Done = (error: unknown, result?: string | string[] | Buffer) => void;

function send({ verb, path, data }: Request, done: Done): void {
  const bytes = Buffer.from(data ?? '');
  const verbs = {
    children: () => client.getChildren(path, done),
    get: () => client.getData(path, done),
    makePath: () => client.mkdirp(path, done),
    create: () => client.create(path, bytes, done),
    join: () => client.create(path, bytes, zookeeper.CreateMode.EPHEMERAL_SEQUENTIAL, done),
    set: () => client.setData(path, bytes, (error) => done(error)),
    remove: () => client.remove(path, done),
  };
  verbs[verb]();
}

parentPort!.on('message', (request: Request | 'close') => {
  if (request === 'close') {
    if (client.getState() !== zookeeper.State.SYNC_CONNECTED) process.exit();
    return client.once('disconnected', () => process.exit()).close();
  }
  const done: Done = (error, result) => {
    const { name, message = name } = (error ?? {}) as Partial<Error>;
    const reply: Reply = {
      id: request.id,
      failure: name && (name === 'Error' || name === 'AssertionError' ? message : name),
      result: Buffer.isBuffer(result) ? result.toString() : result,
    };
    parentPort!.postMessage(reply);
  };
  try {
    send(request, done);
  } catch (error) {
    done(error);
  }
});
client.connect();
