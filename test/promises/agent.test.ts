/** What a released agent said, played to today's server. */
import { expect, test } from 'vitest';
import { collect } from '../../src/cli/iterate.ts';
import type { Frame } from '../support/agent-relay.ts';
import { eventually } from '../support/cluster.ts';
import { lostFrom } from './breaks.ts';
import { converse } from './conversation.ts';
import { frozenJson, RELEASES, site, WRITTEN_MS } from './frozen.ts';
import { dialAs, puppet } from './puppet.ts';

const CONTROL = '/v1/agent';

const messagesIn = (frames: Frame[]) =>
  frames.filter(({ path }) => path === CONTROL).map(({ text }) => JSON.parse(text));

/** A task id without the part that differs from run to run. */
const instanceOf = (taskId: string) => taskId.slice(0, -37);

/** Each status, under the last command that the agent had been given about its task. */
function reactionsIn(messages): Map<string, object[]> {
  const reactions = new Map<string, object[]>();
  const latest = new Map<string, object[]>();
  for (const message of messages) {
    for (const [command, taskId] of commandsIn(message)) {
      latest.set(taskId, []);
      reactions.set(`${command} ${instanceOf(taskId)}`, latest.get(taskId)!);
    }
    for (const update of message.updates ?? []) latest.get(update.taskId)!.push(update);
  }
  return reactions;
}

const commandsIn = ({ launch = [], reconcile = [], kill = [] }): [string, string][] => [
  ...launch.map(({ taskId }) => ['launch', taskId]),
  ...reconcile.map((taskId) => ['reconcile', taskId]),
  ...kill.map((taskId) => ['kill', taskId]),
];

/** What the agent was told to run and to open, as far as that is the same in every run. */
const ordersIn = (messages) => ({
  launches: messages.flatMap(({ launch = [], specs, secrets }) =>
    launch.map(({ taskId, ports, spec, ...rest }) => ({
      ...rest,
      task: instanceOf(taskId),
      ports: ports.length,
      spec: specs[spec],
      secrets: secrets?.[spec],
    })),
  ),
  streams: messages.flatMap(({ request }) =>
    request ? { ...request, taskId: instanceOf(request.taskId) } : [],
  ),
});

const transcripts = RELEASES.map((release) => {
  const frames: Frame[] = frozenJson(release, 'agent-transcript');
  return { release, frames, messages: messagesIn(frames) };
});

test.each(transcripts)(
  'the agent of $release is still understood and given all it needs',
  async ({ frames, messages }) => {
    const server = await site(WRITTEN_MS).startServer();
    const reactions = reactionsIn(messages);
    const deliveries = [];

    async function playStream({ id, request }) {
      const recorded = messages.findLast((each) => each.request?.kind === request.kind);
      const socket = await dialAs(server, 'h1', `${CONTROL}/streams/${id}`);
      for (const { from, path, text, binary } of frames) {
        if (from === 'agent' && path.endsWith(recorded.id)) socket.send(text, { binary });
      }
      socket.close(1000);
    }
    const { heard, send } = await puppet(server, messages[0], (message) => {
      if (message.type === 'stream') void playStream(message);
      const updates = commandsIn(message).flatMap(([command, taskId]) =>
        reactions.get(`${command} ${instanceOf(taskId)}`)!.map((each) => ({ ...each, taskId })),
      );
      deliveries.push(...updates.flatMap(({ delivery }) => delivery ?? []));
      return updates;
    });
    send(messages.find(({ type }) => type === 'heartbeat'));
    await converse(server);

    const { protocol } = messages.find(({ type }) => type === 'welcome');
    expect(heard[0]).toMatchObject({ type: 'welcome', protocol });
    expect(lostFrom(ordersIn(messages), ordersIn(heard))).toEqual([]);
    await eventually(() => {
      expect(heard).toContainEqual({ type: 'heartbeat' });
      const acknowledged = heard.flatMap(({ acknowledge = [] }) => acknowledge);
      expect(new Set(acknowledged)).toEqual(new Set(deliveries));
    });
  },
);

test.each(transcripts)(
  'the agent of $release keeps the tasks that it has',
  async ({ messages }) => {
    const place = site(WRITTEN_MS);
    const running = reactionsIn(messages).get('launch wire-devel-web-0')!;
    const answer = (message) =>
      commandsIn(message).flatMap(([, taskId]) => running.map((each) => ({ ...each, taskId })));
    const earlier = await place.startServer();
    const first = await puppet(earlier, messages[0], answer);
    await earlier.client.putJob({ role: 'wire', name: 'web', command: 'sleep 600' });
    const tasksOf = ({ client }) => collect(client.tasks());
    await eventually(async () =>
      expect(await tasksOf(earlier)).toMatchObject([{ status: 'RUNNING' }]),
    );
    await earlier.stop();

    const { launch, specs } = first.heard.find((message) => message.launch);
    const [{ taskId, ports, gpus, revocable }] = launch;
    const tasks = [{ taskId, resources: specs[0].resources, ports, gpus, revocable }];
    const server = await place.startServer();
    const { heard } = await puppet(server, { ...messages[0], tasks }, answer);
    await server.client.reconcile();
    await eventually(() => expect(heard.flatMap(commandsIn)).toContainEqual(['reconcile', taskId]));

    expect(heard.filter(({ launch, kill }) => launch || kill)).toEqual([]);
    expect(await tasksOf(server)).toMatchObject([{ id: taskId, status: 'RUNNING' }]);
  },
);
