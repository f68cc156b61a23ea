import { RefreshCw, SearchX } from 'lucide-react';
import type { ReactNode } from 'react';
import type { FoundUpdates } from '../../../src/protocol/summaries.ts';
import { useApi } from '../api/cache.ts';
import { useViewParams } from '../lib/params.ts';
import { SearchBox, Switch } from '../parts/filters.tsx';
import { JobLink, UpdateLink } from '../parts/links.tsx';
import { Page } from '../parts/page.tsx';
import { Empty, Loaded } from '../parts/states.tsx';
import { Status } from '../parts/status.tsx';
import { PAGE_SIZE, Pager, remarks, Table } from '../parts/table.tsx';
import { Ago } from '../parts/time.tsx';
import { nameOfUpdate, Progress } from '../parts/updates.tsx';

export const anyRolls = ({ updates }: FoundUpdates): boolean =>
  updates.some(({ status }) => status.startsWith('ROLLING'));

/** Of one job, or of all. */
export function UpdateList({ job }: { job?: string }): ReactNode {
  const [{ q, active, cursor }] = useViewParams();
  const query = { job, q, active, cursor, limit: PAGE_SIZE };
  const empty =
    q || active ? (
      <Empty icon={SearchX} title="No update matches" />
    ) : (
      <Empty icon={RefreshCw} title="No updates yet">
        Changing or restarting a running service starts one.
      </Empty>
    );
  return (
    <Loaded query={useApi('GET /v1/search/updates', { query, isMoving: anyRolls })}>
      {({ updates, total, next }) => (
        <>
          <Table
            label="Updates, newest first"
            rows={updates}
            keyOf={({ id }) => id}
            empty={empty}
            columns={[
              !job && { head: 'Job', cell: (update) => <JobLink job={update.job} /> },
              {
                head: 'Change',
                cell: (update) => <UpdateLink id={update.id}>{nameOfUpdate(update)}</UpdateLink>,
                as: job ? undefined : 'minor',
              },
              {
                head: 'State',
                cell: ({ id, status }) => (
                  <UpdateLink id={id}>
                    <Status of={status} />
                  </UpdateLink>
                ),
              },
              { head: 'Progress', cell: (update) => <Progress of={update} />, as: 'gauge minor' },
              { head: 'Began', cell: ({ started }) => <Ago time={started} />, as: 'minor' },
              remarks(updates, ({ message }) => message),
            ]}
          />
          <Pager shown={updates.length} total={total} next={next} />
        </>
      )}
    </Loaded>
  );
}

export function UpdatesPage(): ReactNode {
  return (
    <Page title="Updates">
      <div className="card">
        <div className="toolbar">
          <SearchBox label="Search by job" />
          <Switch
            param="active"
            label="Which updates"
            any="All"
            values={['true', 'false']}
            nameOf={(value) => (value === 'true' ? 'Active' : 'Over')}
          />
        </div>
        <UpdateList />
      </div>
    </Page>
  );
}
