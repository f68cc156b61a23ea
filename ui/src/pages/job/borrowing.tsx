import type { ReactNode } from 'react';
import { useApi } from '../../api/cache.ts';
import { counted } from '../../lib/format.ts';
import { Card } from '../../parts/page.tsx';

/** Nothing, while all of the job is within its role's quota. */
export function Borrowing({ job }: { job: string }): ReactNode {
  const { borrowing } = useApi('GET /v1/jobs/:job/why', { params: { job } }).data ?? {};
  if (!borrowing) return null;
  const { running, waiting, summary } = borrowing;
  const aside = `${counted(running, 'instance')} on borrowed room, ${waiting} waiting for some`;
  return (
    <Card title="Beyond quota" tone="wait" aside={aside}>
      <div className="body">
        <p>{summary}</p>
      </div>
    </Card>
  );
}
