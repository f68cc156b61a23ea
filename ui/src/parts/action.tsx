/** A change to the cluster: a button for those who may make it, and a dialog that asks first. */
import { useMutation } from '@tanstack/react-query';
import { CircleCheck, type LucideIcon } from 'lucide-react';
import { type InputHTMLAttributes, type ReactNode, useEffect, useId, useState } from 'react';
import { useMay } from '../api/access.ts';
import { refresh } from '../api/cache.ts';
import { hasStatus, isInDoubt } from '../api/http.ts';
import { cell, useCell } from '../lib/cell.ts';
import { Notice } from './states.tsx';

const TOAST_MS = 5000;
const toast = cell<{ readonly text: string } | undefined>(undefined);

export function announce(text: string): void {
  toast.set({ text });
}

export function Toast(): ReactNode {
  const shown = useCell(toast);
  useEffect(() => {
    const timer = setTimeout(() => toast.set(undefined), TOAST_MS);
    return () => clearTimeout(timer);
  }, [shown]);
  return (
    <div role="status">
      {shown && (
        <p className="toast">
          <CircleCheck /> {shown.text}
        </p>
      )}
    </div>
  );
}

interface ActionProps {
  readonly verb: string;
  readonly icon: LucideIcon;
  /** The role whose job it changes. Without one, it is for administrators. */
  readonly role?: string;
  readonly question: string;
  /** It stops tasks. */
  readonly isGrave?: boolean;
  /** Is given what was typed into each field, or undefined for one left empty. */
  readonly act: (field: (name: string) => string | undefined) => Promise<unknown>;
  readonly done: string;
  /** What will happen, and any fields. */
  readonly children: ReactNode;
}

export function Action(props: ActionProps): ReactNode {
  const { verb, icon: Icon, role } = props;
  // As it was when the button was pressed, so that what is confirmed is what was read.
  const [asked, setAsked] = useState<ActionProps>();
  if (!useMay(role)) return null;
  return (
    <>
      <button type="button" aria-haspopup="dialog" onClick={() => setAsked(props)}>
        <Icon /> {verb}
      </button>
      {asked && <Confirmation {...asked} closed={() => setAsked(undefined)} />}
    </>
  );
}

function openAtOnce(dialog: HTMLDialogElement | null): void {
  if (dialog && !dialog.open) dialog.showModal();
}

function Confirmation(props: ActionProps & { closed: () => void }): ReactNode {
  const { verb, question, isGrave, act, done, children, closed } = props;
  const id = useId();
  const { mutate, isPending, error } = useMutation({
    async mutationFn(form: HTMLFormElement) {
      const typed = new FormData(form);
      await act((name) => (typed.get(name) as string | null)?.trim() || undefined);
      form.closest('dialog')?.close();
      announce(done);
      void refresh();
    },
  });
  return (
    <dialog ref={openAtOnce} aria-labelledby={id} onClose={closed}>
      <form
        // Enter, held down on the button that opened this, must not also confirm it.
        onKeyDown={(event) => event.key === 'Enter' && event.repeat && event.preventDefault()}
        onSubmit={(event) => {
          event.preventDefault();
          if (!isPending) mutate(event.currentTarget);
        }}
      >
        <h2 id={id}>{question}</h2>
        {children}
        {error && <Notice tone="bad">{troubleOf(error)}</Notice>}
        <footer>
          <button type="button" onClick={(event) => event.currentTarget.closest('dialog')?.close()}>
            Cancel
          </button>
          <button type="submit" className={isGrave ? 'grave' : 'primary'} aria-disabled={isPending}>
            {verb}
          </button>
        </footer>
      </form>
    </dialog>
  );
}

function troubleOf(error: Error): string {
  if (hasStatus(error, 412))
    return 'The job has changed since this opened. Cancel, and look again.';
  if (isInDoubt(error)) return `${error.message} The change may have been made; look first.`;
  return error.message;
}

type FieldProps = InputHTMLAttributes<HTMLInputElement> & { label: string; hint?: ReactNode };

export function Field({ label, hint, ...input }: FieldProps): ReactNode {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      <input
        id={id}
        aria-describedby={hint ? `${id}-hint` : undefined}
        autoComplete="off"
        {...input}
      />
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}
