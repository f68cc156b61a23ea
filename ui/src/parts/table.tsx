import { Link } from '@tanstack/react-router';
import { ChevronRight, ChevronsLeft } from 'lucide-react';
import type { ReactNode } from 'react';
import { figure } from '../lib/format.ts';
import { type Params, useViewParams } from '../lib/params.ts';

export const PAGE_SIZE = 50;

export interface Column<R> {
  readonly head: string;
  /** Shown in place of `head`, which then only names the column. */
  readonly heading?: ReactNode;
  readonly cell: (row: R) => ReactNode;
  /** `minor` is left out of a narrow window; `prose` may wrap; `number` is set to the right. */
  readonly as?: string;
}

/** A last column, if any row has something for it. */
export function remarks<R>(
  rows: readonly R[],
  of: (row: R) => string | undefined,
): Column<R> | false {
  return rows.some(of) && { head: 'Remark', cell: of, as: 'prose minor' };
}

interface TableProps<R> {
  readonly label: string;
  readonly rows: readonly R[];
  readonly keyOf: (row: R) => string | number;
  readonly columns: readonly (Column<R> | false)[];
  readonly empty?: ReactNode;
}

export function Table<R>({ label, rows, keyOf, columns, empty }: TableProps<R>): ReactNode {
  if (rows.length === 0) return empty;
  const shown = columns.filter((column) => column !== false);
  return (
    <div className="table" role="group" aria-label={label} tabIndex={0}>
      <table>
        <thead>
          <tr>
            {shown.map(({ head, heading, as }) => (
              <th key={head} className={as} scope="col" aria-label={heading ? head : undefined}>
                {heading ?? head}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={keyOf(row)}>
              {shown.map(({ head, cell, as }) => (
                <td key={head} className={as}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** The browser's Back gives the page before. */
export function Pager(page: { shown: number; total?: number; next: string | null }): ReactNode {
  const { shown, total, next } = page;
  const [{ cursor }] = useViewParams();
  if (!cursor && next === null) return null;
  const at = (place: string | undefined) => (old: Params) => ({ ...old, cursor: place });
  return (
    <footer className="pager">
      <span className="faint">
        {figure(shown)} {total === undefined ? 'shown' : `of ${figure(total)}`}
      </span>
      {cursor && (
        <Link className="button" to="." search={at(undefined)} activeOptions={{ exact: true }}>
          <ChevronsLeft /> First page
        </Link>
      )}
      {next !== null && (
        <Link className="button" to="." search={at(next)}>
          Next page <ChevronRight />
        </Link>
      )}
    </footer>
  );
}
