import { Clock } from 'lucide-react';
import type { ReactNode } from 'react';
import type { RunView } from '../../../../src/protocol/changes.ts';
import type { JobStatus } from '../../../../src/protocol/rest.ts';
import { useApi } from '../../api/cache.ts';
import { between, inWords } from '../../lib/format.ts';
import { Card, Facts } from '../../parts/page.tsx';
import { Empty, Loaded } from '../../parts/states.tsx';
import { Status } from '../../parts/status.tsx';
import { remarks, Table } from '../../parts/table.tsx';
import { At, Since } from '../../parts/time.tsx';

function lengthOf({ started, ended }: RunView): ReactNode {
  return started && (ended ? between(started, ended) : <Since time={started} />);
}

export function Runs({ of: { job } }: { of: JobStatus }): ReactNode {
  return (
    <Loaded query={useApi('GET /v1/jobs/:job/runs', { params: { job } })}>
      {({ runs, schedule, timeZone, nextRuns }) => (
        <div className="split">
          <Card title="Runs">
            <Table
              label="Runs, newest first"
              rows={runs}
              keyOf={({ id }) => id}
              empty={<Empty icon={Clock} title="It has not run yet" />}
              columns={[
                { head: 'Due', cell: ({ due }) => <At time={due} /> },
                { head: 'State', cell: ({ state }) => <Status of={state} /> },
                { head: 'Took', cell: lengthOf },
                { head: 'Started by', cell: ({ trigger }) => inWords(trigger), as: 'minor' },
                remarks(runs, ({ message }) => message),
              ]}
            />
          </Card>
          <Card title="Schedule">
            <div className="body">
              <Facts
                of={{
                  Cron: <code>{schedule}</code>,
                  'Time zone': timeZone,
                  'Next, in your time': nextRuns.map((time) => (
                    <div key={time}>
                      <At time={time} />
                    </div>
                  )),
                }}
              />
            </div>
          </Card>
        </div>
      )}
    </Loaded>
  );
}
