import type { EndpointList, EndpointNews, ServiceEndpoint } from '../protocol/discovery.ts';

export interface StreamOptions {
  /** Ends the iteration, also while nothing arrives. */
  readonly signal?: AbortSignal;
  /** Called when the stream breaks. It is opened again until that works, or is refused for good. */
  readonly onBreak?: () => void;
}

/** An event must pass every part that is given. */
export interface EventFilter {
  /** Types, such as `task.failed`, or whole families, such as `host`. */
  readonly types?: readonly string[];
  readonly job?: string;
  readonly role?: string;
  readonly host?: string;
}

export function queryOf({
  types,
  job,
  role,
  host,
}: EventFilter): Omit<EventFilter, 'types'> & { type?: string } {
  return { type: types?.join(','), job, role, host };
}

/** The whole list after each piece of news. */
export async function* listsFrom(stream: AsyncIterable<EndpointNews>): AsyncIterable<EndpointList> {
  const endpoints = new Map<string, ServiceEndpoint>();
  let names: Omit<EndpointList, 'endpoints'> | undefined;
  for await (const news of stream) {
    if (news.type === 'all') {
      names = { job: news.job, dnsName: news.dnsName };
      endpoints.clear();
    } else for (const task of news.removed) endpoints.delete(task);
    for (const each of news.type === 'all' ? news.endpoints : news.added) {
      endpoints.set(each.task, each);
    }
    if (names) yield { ...names, endpoints: [...endpoints.values()] };
  }
}
