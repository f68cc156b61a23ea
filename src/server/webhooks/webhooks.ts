/** Connects the operator's webhooks to the event log, and carries their queues over a restart. */
import type { Log } from '../../model/log.ts';
import type { WebhookCounts } from '../../protocol/metrics.ts';
import type { ClusterView } from '../../scheduler/index.ts';
import { gapAt, idOf, type Notice } from '../operations/events/event.ts';
import type { EventLog } from '../operations/events/log.ts';
import { WebhookSender } from './sender.ts';
import type { WebhookSettings } from './settings.ts';

export interface WebhookParts {
  readonly cluster: ClusterView;
  readonly clusterId: string;
  readonly events: EventLog;
  readonly log: Log;
}

export interface Webhooks {
  counts(): WebhookCounts[];
  /** Stores what is undelivered. Call it once nothing more can happen. */
  stop(): Promise<void>;
}

function noticeIn(json: string): Notice {
  const { id, type } = JSON.parse(json) as Notice;
  return { id, type, json };
}

/**
 * Call it before the scheduler's first transaction. A webhook's row holds a queue only between an
 * orderly stop and the next start, so a row without one means that events may have been lost.
 */
export function startWebhooks(hooks: readonly WebhookSettings[], parts: WebhookParts): Webhooks {
  const { cluster, clusterId, events, log } = parts;
  const { store, tables, clock } = cluster;
  const stored = new Map(tables.webhooks.all().map((row) => [row.name, row]));

  const running = store.transact(() => {
    // This includes those that are no longer listed, which miss this term's events.
    for (const { key, name, unsent } of stored.values()) {
      if (unsent) tables.webhooks.put({ key, name });
    }
    return hooks.map((hook) => {
      const row = stored.get(hook.name) ?? { key: tables.webhooks.nextKey, name: hook.name };
      const sender = new WebhookSender(hook, clusterId, log);
      if (!stored.has(hook.name)) tables.webhooks.put(row);
      else {
        const restart = gapAt(idOf(events.epoch, 0), 'restart', clock.now());
        for (const notice of row.unsent?.map(noticeIn) ?? [restart]) sender.add(notice);
      }
      events.listen(hook, (event) => sender.add(event));
      return { row, sender };
    });
  });

  return {
    counts: () => running.map(({ sender }) => sender.counts),
    async stop() {
      await store.durable().catch(() => {});
      const rows = running.map(({ row, sender }) => ({
        ...row,
        unsent: sender.stop().map(({ json }) => json),
      }));
      try {
        store.transact(() => rows.forEach((row) => tables.webhooks.put(row)));
        await store.durable();
      } catch {
        // The database has failed, which has been logged. The next server sends a gap.
      }
    },
  };
}
