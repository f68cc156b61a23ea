/** What is shown in place of an answer: that it is on its way, that it failed, that it is empty. */
import type { UseQueryResult } from '@tanstack/react-query';
import { CircleAlert, Lock, type LucideIcon, SearchX, Unplug } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import { hasStatus } from '../api/http.ts';
import { Page } from './page.tsx';

interface EmptyProps {
  readonly icon: LucideIcon;
  readonly title: string;
  readonly children?: ReactNode;
}

export function Empty({ icon: Icon, title, children }: EmptyProps): ReactNode {
  return (
    <div className="empty">
      <Icon />
      <strong>{title}</strong>
      {children && <div>{children}</div>}
    </div>
  );
}

/** Shown where the server has hidden some of a job's content. */
export function Hidden({ what }: { what: string }): ReactNode {
  return <p className="faint">{what} hidden from other roles. An admin can grant access.</p>;
}

export function Notice({ tone, children }: { tone: string; children: ReactNode }): ReactNode {
  return (
    <div className="notice" data-tone={tone} role={tone === 'bad' ? 'alert' : 'status'}>
      <CircleAlert />
      <div>{children}</div>
    </div>
  );
}

export function Loading(): ReactNode {
  return (
    <div className="loading" role="status" aria-label="Loading" aria-busy="true">
      <i />
      <i />
      <i />
    </div>
  );
}

export function Failure({ error, retry }: { error: Error; retry?: () => unknown }): ReactNode {
  // The shell explains it once, and reads everything again when the server is back.
  if (hasStatus(error, 0)) return <Empty icon={Unplug} title="Waiting for the server" />;
  const isMissing = hasStatus(error, 404);
  if (isMissing || hasStatus(error, 403)) {
    return (
      <Empty icon={isMissing ? SearchX : Lock} title={isMissing ? 'Not found' : 'Not allowed'}>
        {error.message}
      </Empty>
    );
  }
  return (
    <Empty icon={CircleAlert} title="This could not be read">
      <p>{error.message}</p>
      {retry && (
        <button type="button" onClick={() => void retry()}>
          Try again
        </button>
      )}
    </Empty>
  );
}

interface LoadedProps<T> {
  readonly query: UseQueryResult<T>;
  /** If the answer is a whole page: the title to show without it. */
  readonly page?: string;
  readonly children: (data: T) => ReactNode;
}

/** The last answer stays on show while the server is away; the shell says that it is. */
export function Loaded<T>({ query, page, children }: LoadedProps<T>): ReactNode {
  // A query forgets its error while it tries again, which would make the page flicker.
  const [lastError, remember] = useState(query.error);
  if (query.error && query.error !== lastError) remember(query.error);
  const error = query.isPending && query.errorUpdateCount > 0 ? lastError : query.error;

  if (query.data !== undefined && !hasStatus(error, 404)) {
    const isNews = error && !hasStatus(error, 0) && !hasStatus(error, 503);
    return (
      <>
        {isNews && <Notice tone="wait">This is out of date. {error.message}</Notice>}
        {children(query.data)}
      </>
    );
  }
  const standIn = error ? <Failure error={error} retry={query.refetch} /> : <Loading />;
  if (page === undefined) return standIn;
  return (
    <Page title={page}>
      <div className="card">{standIn}</div>
    </Page>
  );
}
