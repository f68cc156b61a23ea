/** What the agent needs to run the system's own programs. */

export const SYSTEM_PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';

/** The agent's own PATH comes last, for systems that keep their tools elsewhere. */
export const TOOLS_ENV = {
  PATH: ['/usr/bin:/bin:/usr/sbin:/sbin', ...(process.env.PATH?.split(':') ?? [])]
    // Tools run in sandboxes, where a relative entry would find a task's own programs.
    .filter((dir) => dir.startsWith('/'))
    .join(':'),
};

/** One word of a shell command, whatever the text holds. */
export function shellWord(text: string): string {
  return `'${text.replaceAll("'", `'\\''`)}'`;
}
