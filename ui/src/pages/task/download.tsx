import { useMutation } from '@tanstack/react-query';
import { Download as Icon } from 'lucide-react';
import type { ReactNode } from 'react';
import { Notice } from '../../parts/states.tsx';

/** A plain link could not carry the session's proof. */
async function save(response: Response, name: string): Promise<void> {
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement('a'), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

export function Download({
  read,
  name,
}: {
  read: () => Promise<Response>;
  name: string;
}): ReactNode {
  const { mutate, isPending, error } = useMutation({
    mutationFn: async () => save(await read(), name),
  });
  return (
    <>
      <button type="button" className="last" disabled={isPending} onClick={() => mutate()}>
        <Icon /> {isPending ? 'Downloading' : 'Download'}
      </button>
      {error && <Notice tone="bad">{error.message}</Notice>}
    </>
  );
}
