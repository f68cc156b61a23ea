/** What the units do under a running systemd is for scripts/try-units.sh. */
import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';

test('systemd finds nothing wrong with the units', ({ skip }) => {
  const units = readdirSync('systemd').map((name) => `systemd/${name}`);
  const flags = ['verify', '--man=no', '--recursive-errors=no'];
  const { error, status, stderr } = spawnSync('systemd-analyze', [...flags, ...units]);
  skip(error !== undefined && !process.env.CI, 'systemd-analyze is not installed');
  expect({ status, stderr: String(stderr) }).toEqual({ status: 0, stderr: '' });
});
