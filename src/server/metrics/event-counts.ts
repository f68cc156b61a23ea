/** The event stream, webhooks and discovery. */
import type { PublisherCounts, WebhookCounts } from '../../protocol/metrics.ts';
import { labelled, type Meter, reading, type Statistic } from './statistic.ts';

export function eventCounts(publishers: PublisherCounts): Meter {
  const byWebhook = (name: string, help: string, read: (of: WebhookCounts) => number): Statistic =>
    labelled({
      name,
      help,
      read: () => publishers.webhooks().map((counts) => [{ webhook: counts.name }, read(counts)]),
    });
  return {
    statistics: [
      reading('boreal_events_total', 'Events since the server started.', publishers.events),
      reading(
        'boreal_event_readers',
        'Open event streams and endpoint watches.',
        publishers.readers,
      ),
      reading('boreal_event_gaps_total', 'Gaps that streams were told of.', publishers.gaps),
      reading('boreal_discovery_jobs', 'Jobs that were looked up lately.', publishers.followedJobs),
      byWebhook(
        'boreal_webhook_deliveries_total',
        'Events and gaps delivered.',
        (of) => of.delivered,
      ),
      byWebhook('boreal_webhook_failures_total', 'Attempts that failed.', (of) => of.failures),
      byWebhook('boreal_webhook_dropped_total', 'Events replaced by a gap.', (of) => of.dropped),
      byWebhook('boreal_webhook_queued', 'Events that wait to be delivered.', (of) => of.queued),
      byWebhook('boreal_webhook_failing', '1 if the last attempt failed.', (of) =>
        Number(of.isFailing),
      ),
    ],
  };
}
