/** A PostgreSQL of one's own, in a temporary directory, for tests, benchmarks and the chaos run. */
import { type ChildProcess, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import pg from 'pg';

const DEBIAN = '/usr/lib/postgresql';
const NOBODY = 65_534;
/** PostgreSQL refuses to run as root. */
const OWNER = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;

export const POSTGRES_BIN: string | undefined = [
  ...(existsSync(DEBIAN) ? readdirSync(DEBIAN).map((version) => join(DEBIAN, version, 'bin')) : []),
  ...(process.env.PATH?.split(delimiter) ?? []),
].find((dir) => existsSync(join(dir, 'initdb')));

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

export class Postgres {
  readonly dir = mkdtempSync(join(tmpdir(), 'boreal-postgres-'));
  readonly #host: string;
  readonly #launcher: readonly string[];
  #port = 0;
  #child: ChildProcess | undefined;
  #databases = 0;

  /**
   * `launcher` is a command that puts it in a network namespace, in which it has the address `host`.
   * With a `primary`, it is a standby of that.
   */
  constructor(host = '127.0.0.1', launcher: readonly string[] = [], primary?: Postgres) {
    if (!POSTGRES_BIN) throw new Error("PostgreSQL is missing; install Debian's postgresql");
    this.#host = host;
    this.#launcher = launcher;
    if (OWNER) chownSync(this.dir, OWNER.uid, OWNER.gid);
    const flags = ['--username=postgres', '--auth=trust', '--encoding=UTF8', '--no-locale', '-N'];
    const options = { ...OWNER, cwd: this.dir, stdio: 'pipe' } as const;
    if (primary) {
      const source = ['-h', primary.dir, '-p', String(primary.port), '-U', 'postgres'];
      const copy = [...source, '--checkpoint=fast', '--write-recovery-conf', '-N', '-D', 'data'];
      execFileSync(join(POSTGRES_BIN, 'pg_basebackup'), copy, options);
      return;
    }
    execFileSync(join(POSTGRES_BIN, 'initdb'), [...flags, '-D', 'data'], options);
    execFileSync('sh', ['-c', 'echo host all all samenet trust >>data/pg_hba.conf'], options);
  }

  get port(): number {
    return this.#port;
  }

  /** A file of its data directory, which it reads at the next start. */
  write(name: string, content: string | Buffer): void {
    const path = join(this.dir, 'data', name);
    writeFileSync(path, content, { mode: 0o600 });
    if (OWNER) chownSync(path, OWNER.uid, OWNER.gid);
  }

  async start(): Promise<void> {
    this.#port ||= await freePort();
    const asOwner = OWNER
      ? ['setpriv', `--reuid=${NOBODY}`, `--regid=${NOBODY}`, '--clear-groups']
      : [];
    const place = ['-D', 'data', '-k', this.dir, '-h', this.#host, '-p', String(this.#port)];
    const command = [...this.#launcher, ...asOwner, join(POSTGRES_BIN!, 'postgres'), ...place];
    const child = spawn(command[0]!, command.slice(1), {
      cwd: this.dir,
      stdio: ['ignore', 'ignore', 'pipe'],
    });
    this.#child = child;
    let log = '';
    await new Promise<void>((resolve, reject) => {
      child.once('error', reject).once('close', () => reject(new Error(`PostgreSQL: ${log}`)));
      child.stderr.on('data', (text) => {
        log = (log + String(text)).slice(-10_000);
        if (log.includes('ready to accept')) resolve();
      });
    });
  }

  /** After a crash, the next start recovers from the write-ahead log. */
  async stop(how: 'orderly' | 'crash' = 'orderly'): Promise<void> {
    const child = this.#child;
    this.#child = undefined;
    if (child?.kill(how === 'crash' ? 'SIGQUIT' : 'SIGINT')) await once(child, 'exit');
  }

  async close(): Promise<void> {
    await this.stop('crash');
    this.abandon();
  }

  /** For when there is no time to wait. */
  abandon(): void {
    this.#child?.kill('SIGQUIT');
    rmSync(this.dir, { recursive: true, force: true, maxRetries: 5 });
  }

  /** Gives the URL of an empty database, whose owner has no other rights. */
  async createDatabase(options = ''): Promise<string> {
    const name = `boreal${++this.#databases}`;
    await this.query(`CREATE ROLE ${name} LOGIN`);
    await this.query(`CREATE DATABASE ${name} OWNER ${name} ${options}`);
    return `postgres://${name}@${this.#host}:${this.#port}/${name}`;
  }

  /** As the superuser, in the database of `url`. */
  async query<Row>(sql: string, url = '/postgres'): Promise<Row[]> {
    const database = url.split('/').at(-1);
    const client = new pg.Client({ host: this.dir, port: this.#port, user: 'postgres', database });
    await client.connect();
    try {
      return (await client.query(sql)).rows as Row[];
    } finally {
      await client.end();
    }
  }
}
