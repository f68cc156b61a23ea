import { isExposed } from '../../protocol/addresses.ts';
import { typedWord } from './words.ts';

export interface JoinDetails {
  /** One URL, or several with commas between. */
  readonly server: string;
  /** A pin or a file. */
  readonly ca?: string;
  readonly token: { readonly text: string } | { readonly file: string };
}

/** The command that adds a host. A token goes in the environment, where `ps` does not show it. */
export function joinCommand({ server, ca, token }: JoinDetails): string {
  return [
    'text' in token && `BOREAL_AGENT_TOKEN=${typedWord(token.text)}`,
    `boreal agent --data-dir /var/lib/boreal-agent --server ${typedWord(server)}`,
    ca && `--ca ${typedWord(ca)}`,
    server.split(',').some((url) => isExposed(new URL(url))) && '--allow-plain-http',
    'file' in token && `--token-file ${typedWord(token.file)}`,
  ]
    .filter(Boolean)
    .join(' ');
}
