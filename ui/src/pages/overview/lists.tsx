/** What waits, and what happened lately. */
import { Link } from '@tanstack/react-router';
import { CircleCheck, type LucideIcon, RefreshCw, Zap } from 'lucide-react';
import type { ReactNode } from 'react';
import type { ClusterEvent, EventOf } from '../../../../src/protocol/events.ts';
import { useApi } from '../../api/cache.ts';
import { counted, figure } from '../../lib/format.ts';
import { HostLink, JobLink, TaskLink, UpdateLink } from '../../parts/links.tsx';
import { Card } from '../../parts/page.tsx';
import { Empty, Loaded } from '../../parts/states.tsx';
import { Status } from '../../parts/status.tsx';
import { Ago, Since } from '../../parts/time.tsx';
import { nameOfUpdate } from '../../parts/updates.tsx';
import { anyRolls } from '../updates.tsx';

const SHOWN = 5;
/** Of these, each job's latest is shown, so that one job in trouble does not hide the others. */
const EVENTS_READ = 50;

export function WaitingWork(): ReactNode {
  const work = useApi('GET /v1/pending', { query: { limit: SHOWN } });
  const total = work.data?.total ?? 0;
  const all = total > SHOWN && (
    <Link to="/queue">
      {SHOWN} of {counted(total, 'job')}
    </Link>
  );
  return (
    <Card title="Waiting" aside={all}>
      <Loaded query={work}>
        {({ jobs }) =>
          jobs.length === 0 ? (
            <Empty icon={CircleCheck} title="Nothing is waiting" />
          ) : (
            <ul className="feed">
              {jobs.map(({ job, tasks, since, reason }) => (
                <li key={job}>
                  <JobLink job={job} />
                  <small>
                    {counted(tasks, 'task')} · <Since time={since} />
                  </small>
                  <p className="reason">{reason.replaceAll(',', ', ')}</p>
                </li>
              ))}
            </ul>
          )
        }
      </Loaded>
    </Card>
  );
}

export function RecentUpdates(): ReactNode {
  const reading = { query: { limit: SHOWN }, isMoving: anyRolls };
  return (
    <Card title="Recent updates" aside={<Link to="/updates">All updates</Link>}>
      <Loaded query={useApi('GET /v1/search/updates', reading)}>
        {({ updates }) =>
          updates.length === 0 ? (
            <Empty icon={RefreshCw} title="No updates yet" />
          ) : (
            <ul className="feed">
              {updates.map((update) => (
                <li key={update.id}>
                  <JobLink job={update.job} />
                  <small>
                    <Ago time={update.changed} />
                  </small>
                  <p className="row">
                    <Status of={update.status} />
                    <UpdateLink id={update.id}>{nameOfUpdate(update)}</UpdateLink>
                  </p>
                </li>
              ))}
            </ul>
          )
        }
      </Loaded>
    </Card>
  );
}

type TaskEvent = EventOf<'task'>;

const isOfTask = (event: ClusterEvent): event is TaskEvent => event.type.startsWith('task.');

function latestOfEachJob(events: readonly ClusterEvent[]): { event: TaskEvent; more: number }[] {
  const byJob = new Map<string, { event: TaskEvent; more: number }>();
  for (const event of events.filter(isOfTask)) {
    const seen = byJob.get(event.data.job);
    if (seen) seen.more++;
    else byJob.set(event.data.job, { event, more: 0 });
  }
  return [...byJob.values()].slice(0, SHOWN);
}

interface RecentProps {
  readonly what: string;
  readonly types: readonly TaskEvent['type'][];
  readonly icon: LucideIcon;
  readonly describe: (task: TaskEvent['data']) => ReactNode;
}

function RecentTasks({ what, types, icon, describe }: RecentProps): ReactNode {
  const query = { type: types.join(), limit: EVENTS_READ };
  return (
    <Card title={`Recent ${what}`}>
      <Loaded query={useApi('GET /v1/events/recent', { query })}>
        {({ events }) =>
          events.length === 0 ? (
            <Empty icon={icon} title={`No recent ${what}`} />
          ) : (
            <ul className="feed">
              {latestOfEachJob(events).map(({ event: { data, timestamp }, more }) => (
                <li key={data.job}>
                  <span>
                    <TaskLink {...data} /> {more > 0 && <small>and {figure(more)} more</small>}
                  </span>
                  <small>
                    <Ago time={timestamp} />
                  </small>
                  <p className="brief">{describe(data)}</p>
                </li>
              ))}
            </ul>
          )
        }
      </Loaded>
    </Card>
  );
}

export function RecentFailures(): ReactNode {
  return (
    <RecentTasks
      what="failures"
      types={['task.failed', 'task.lost']}
      icon={CircleCheck}
      describe={({ status, message }) => (
        <>
          <Status of={status} /> {message}
        </>
      )}
    />
  );
}

export function RecentPreemptions(): ReactNode {
  return (
    <RecentTasks
      what="preemptions"
      types={['task.preempting']}
      icon={Zap}
      describe={({ host, message }) => {
        const [, id, name] = /in favor of ((\S+)-[\da-f-]{36})/.exec(message ?? '') ?? [];
        return (
          <>
            Left <HostLink name={host} />
            {id && (
              <>
                {' for '}
                <Link to="/tasks/$id" params={{ id }}>
                  {name}
                </Link>
              </>
            )}
          </>
        );
      }}
    />
  );
}
