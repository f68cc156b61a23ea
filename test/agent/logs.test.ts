/** What a task prints arrives whole and unchanged. */
import { execFile } from 'node:child_process';
import { buffer } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { CLI } from '../support/cluster.ts';
import { startWorkbench } from '../support/workbench.ts';

const LONG = 'x'.repeat(200_000);

test('bytes that are not text, long lines and a missing newline reach every reader', async () => {
  const { ended, client, env } = await startWorkbench();
  const piped = async (...args: string[]) => {
    const options = { env, encoding: 'latin1', maxBuffer: 2 ** 24 } as const;
    return (await promisify(execFile)(process.execPath, [CLI, 'logs', ...args], options)).stdout;
  };
  const command = `printf '\\357\\273\\277caf\\351\\0\\r\\n'; head -c ${LONG.length} /dev/zero | tr '\\0' x; printf '\\nend\\303'`;
  const lines = ['\xef\xbb\xbfcaf\xe9\0\r', LONG, 'end\xc3'];
  const labelled = (...labels: string[]) =>
    labels.flatMap((label) => lines.map((line) => `${label} | ${line}\n`)).join('');
  const [two, both] = await Promise.all([
    ended('two', { instances: 2, command }),
    ended('both', { processes: ['a', 'b'].map((name) => ({ name, command })) }),
  ]);

  const [all, followed, one, json, processes] = await Promise.all([
    piped('two'),
    piped('two', '--follow'),
    piped('two/1'),
    piped('two/1', '--json'),
    piped('both'),
  ]);
  expect(all).toBe(labelled('0', '1'));
  expect(followed.split('\n').sort()).toEqual(all.split('\n').sort());
  expect(one).toBe(lines.join('\n'));
  expect(processes).toBe(labelled('a', 'b'));
  const pieces = Buffer.from(json, 'latin1')
    .toString()
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line))
    .map(({ text, base64 }) => (base64 ? Buffer.from(base64, 'base64') : Buffer.from(text)));
  expect(Buffer.concat(pieces).toString('latin1')).toBe(one);
  expect((await buffer(client.logs(two.id))).toString('latin1')).toBe(one);
  expect((await buffer(client.logs(both.id, { tail: 1 }))).toString('latin1')).toBe(
    'a | end\xc3\nb | end\xc3\n',
  );
});

test('the last output of a task that is killed for its memory is kept', async () => {
  const { ended, client } = await startWorkbench();
  const { id, message } = await ended('greedy', {
    resources: { ram: '16MiB' },
    command: `seq 50000; printf last; exec dd if=/dev/zero of=/dev/null bs=99M`,
  });

  expect(message).toContain('more memory');
  const numbers = Array.from({ length: 50_000 }, (_, i) => `${i + 1}\n`).join('');
  expect(String(await buffer(client.logs(id)))).toBe(`${numbers}last`);
});
