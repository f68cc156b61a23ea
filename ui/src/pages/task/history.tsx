/** The tasks that have been one instance. */
import { useQuery } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import type { TaskView } from '../../../../src/protocol/rest.ts';
import { json } from '../../api/http.ts';
import { useViewParams } from '../../lib/params.ts';
import { HostLink, TaskLink } from '../../parts/links.tsx';
import { Loaded } from '../../parts/states.tsx';
import { Status } from '../../parts/status.tsx';
import { PAGE_SIZE, Pager, remarks, Table } from '../../parts/table.tsx';
import { changedAt, remarkOn } from '../../parts/tasks.tsx';
import { Ago } from '../../parts/time.tsx';

/** The API lists the oldest first, so the newest are known only after the last page. */
async function newestFirst(
  query: { job: string; instance: number; limit?: number },
  signal: AbortSignal,
): Promise<TaskView[]> {
  const all: TaskView[] = [];
  let cursor: string | undefined;
  do {
    const page = await json('GET /v1/tasks', { query: { ...query, cursor }, signal });
    all.push(...page.tasks);
    cursor = page.next ?? undefined;
  } while (cursor !== undefined);
  return all.reverse();
}

export function History({ of: { id, job, instance } }: { of: TaskView }): ReactNode {
  const [{ cursor }] = useViewParams();
  const query = useQuery({
    queryKey: ['live', 'history', job, instance],
    queryFn: ({ signal }) => newestFirst({ job, instance }, signal),
  });
  const start = Number(cursor) || 0;
  const end = start + PAGE_SIZE;
  return (
    <Loaded query={query}>
      {(all) => {
        const tasks = all.slice(start, end);
        return (
          <>
            <Table
              label="Tasks of this instance, newest first"
              rows={tasks}
              keyOf={(task) => task.id}
              columns={[
                {
                  head: 'Task',
                  cell: (task) => (
                    <>
                      <TaskLink id={task.id} />{' '}
                      {task.id === id && <span className="tag">this one</span>}
                    </>
                  ),
                },
                { head: 'State', cell: ({ status }) => <Status of={status} /> },
                { head: 'Host', cell: ({ host }) => <HostLink name={host} />, as: 'minor' },
                { head: 'Changed', cell: (task) => <Ago time={changedAt(task)} /> },
                remarks(tasks, remarkOn),
              ]}
            />
            <Pager
              shown={tasks.length}
              total={all.length}
              next={end < all.length ? String(end) : null}
            />
          </>
        );
      }}
    </Loaded>
  );
}
