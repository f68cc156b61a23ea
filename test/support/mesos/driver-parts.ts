/** The driver's parts with neither master nor scheduler, for tests that give the time themselves. */
import type { Offer } from '../../../src/server/drivers/mesos/events.ts';
import { Offers } from '../../../src/server/drivers/mesos/offers.ts';
import { Questions } from '../../../src/server/drivers/mesos/questions.ts';
import { Roster } from '../../../src/server/drivers/mesos/roster.ts';
import { mesosSection, mesosSettingsOf } from '../../../src/server/drivers/mesos/settings.ts';
import { Tasks } from '../../../src/server/drivers/mesos/tasks.ts';

export const offerOf = (agentId: string, hostname: string): Offer => ({
  id: `O-${agentId}`,
  agent_id: agentId,
  hostname,
  resources: [{ name: 'cpus', scalar: { value: 4 } }],
  attributes: [],
});

export function rig() {
  const settings = mesosSettingsOf(mesosSection.parse({ masters: ['http://127.0.0.1:1'] }), '.');
  const made = [];
  const call = (type, body) => void made.push({ type, body });
  const heard = { statuses: [], down: [], secured: [] };
  const listener = {
    hostUp() {},
    withhold() {},
    hostDown: (name) => heard.down.push(name),
    statuses: (_, updates) => heard.statuses.push(...updates) > 0,
  };
  const records = { hosts: () => [], task: () => undefined };
  const roster = new Roster(listener, records);
  const offers = new Offers(settings, roster, call, {
    secured: (agent) => heard.secured.push(agent),
  });
  const questions = new Questions(roster, call);
  const tasks = new Tasks({ listener, records, roster, offers, questions, call });
  const calls = (type) => made.filter((each) => each.type === type).map(({ body }) => body);
  return { settings, roster, offers, questions, tasks, calls, heard };
}
