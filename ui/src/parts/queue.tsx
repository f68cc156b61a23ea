/** What the queue's page and a job's page both say of a waiting job. */
import { Link } from '@tanstack/react-router';
import { Fragment, type ReactNode } from 'react';
import type { QueueEntry } from '../../../src/protocol/queue.ts';
import { counted, figure } from '../lib/format.ts';
import { HostLink, JobLink } from './links.tsx';
import { Card, Facts } from './page.tsx';
import { At, Until } from './time.tsx';

export function ExpectedStart({ of }: { of: QueueEntry }): ReactNode {
  return of.expectedStart ? (
    <Until time={of.expectedStart} />
  ) : (
    <span className="faint">unknown</span>
  );
}

export function HeldHosts({ of: { holds, holdCount } }: { of: QueueEntry }): ReactNode {
  return (
    <>
      {holds.map((name, i) => (
        <Fragment key={name}>
          {i > 0 && ', '}
          <HostLink name={name} />
        </Fragment>
      ))}
      {holdCount > holds.length && ` and ${figure(holdCount - holds.length)} more`}
    </>
  );
}

export function PlaceInQueue({ of }: { of: QueueEntry }): ReactNode {
  const { position, gang, waiting, startsBy, behind, heldBy, holdCount } = of;
  const title = position === 1 ? 'Next in the queue' : `Number ${figure(position)} in the queue`;
  return (
    <Card title={title} aside={<Link to="/queue">The whole queue</Link>}>
      <div className="body">
        <Facts
          of={{
            Gang: gang && `Starts only when there is room for ${counted(waiting, 'instance')}`,
            'Expected start': <ExpectedStart of={of} />,
            'Starts by': startsBy && (
              <>
                <At time={startsBy} />
                <span className="faint">, unless a higher tier comes or a host is lost</span>
              </>
            ),
            Behind:
              behind.length > 0 &&
              behind.map((job) => (
                <div key={job}>
                  <JobLink job={job} />
                </div>
              )),
            'Room in use by':
              heldBy.length > 0 &&
              heldBy.map(({ job, tasks, until }) => (
                <div key={job}>
                  <JobLink job={job} />
                  <span className="faint">
                    {` · ${counted(tasks, 'task')}, ${until ? 'expected to end ' : 'no end known'}`}
                    {until && <Until time={until} />}
                  </span>
                </div>
              )),
            'Room held on': holdCount > 0 && <HeldHosts of={of} />,
          }}
        />
      </div>
    </Card>
  );
}
