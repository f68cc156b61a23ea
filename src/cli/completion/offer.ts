/** What may come next on a command line, read from the same tree of commands that parses it. */
import type { CommandUnknownOpts, Option } from '@commander-js/extra-typings';

interface Candidate {
  readonly word: string;
  readonly description?: string;
}

export type Offer = readonly Candidate[] | 'files' | 'jobs' | 'hosts';

/** The parser's state at the end of a command line. */
interface Place {
  command: CommandUnknownOpts;
  operands: number;
  /** The flag whose value comes next. */
  awaiting?: Option;
  /** After `--`. */
  isPastFlags?: boolean;
}

function flagWithValue({ options }: CommandUnknownOpts, word: string): Option | undefined {
  return options.find(({ required, long, short }) => required && (word === long || word === short));
}

function placeAfter(program: CommandUnknownOpts, words: readonly string[]): Place {
  const place: Place = { command: program, operands: 0 };
  for (const word of words) {
    const { command, operands, awaiting, isPastFlags } = place;
    const inner = command.commands.find((each) => each.name() === word);
    if (awaiting) place.awaiting = undefined;
    else if (isPastFlags) place.operands++;
    else if (word === '--') place.isPastFlags = true;
    else if (word.startsWith('-')) place.awaiting = flagWithValue(command, word);
    else if (inner && operands === 0) place.command = inner;
    else if (word !== 'help' || command.commands.length === 0) place.operands++;
  }
  return place;
}

/** `placeholder` is what the help shows between angle brackets. */
function valuesFor(placeholder: string, choices: readonly string[] | undefined): Offer {
  if (choices) return choices.map((word) => ({ word }));
  if (placeholder === 'job') return 'jobs';
  if (placeholder === 'host') return 'hosts';
  return /\b(file|dir|json)\b/.test(placeholder) ? 'files' : [];
}

const valuesOf = ({ flags, argChoices }: Option): Offer =>
  valuesFor(/<(.*)>/.exec(flags)?.[1] ?? '', argChoices);

/** In `--flag=value` only the value is completed. */
export function partsOf(typed: string): { flag?: string; start: string } {
  const [, flag, start = typed] = /^(--[\w-]+)=(.*)$/s.exec(typed) ?? [];
  return { flag, start };
}

export function offerFor(
  program: CommandUnknownOpts,
  before: readonly string[],
  typed: string,
): Offer {
  const { command, operands, awaiting, isPastFlags } = placeAfter(program, before);
  const { flag } = partsOf(typed);
  if (flag) {
    const option = !awaiting && !isPastFlags && flagWithValue(command, flag);
    return option ? valuesOf(option) : [];
  }
  if (awaiting) return valuesOf(awaiting);
  const help = command.createHelp();
  if (typed.startsWith('-') && !isPastFlags) {
    return help
      .visibleOptions(command)
      .flatMap(({ long, description }) => (long ? [{ word: long, description }] : []));
  }
  const all = command.registeredArguments;
  const argument = all[operands] ?? all.find(({ variadic }) => variadic);
  if (argument) return valuesFor(argument.name(), argument.argChoices);
  if (operands > 0) return [];
  return help
    .visibleCommands(command)
    .map((inner) => ({ word: inner.name(), description: inner.description() }));
}
