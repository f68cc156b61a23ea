import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { readSandboxFile } from './sandbox.ts';

const SWAP = `const { renameSync: move } = require('node:fs');
  for (;;) for (const name of ['real', 'link']) { move(name, 'dir'); move('dir', name); }`;

test('a directory that keeps turning into a link never leads outside', async ({ skip }) => {
  skip(process.platform !== 'linux', 'needs /proc');
  const root = mkdtempSync(join(tmpdir(), 'boreal-'));
  const sandbox = join(root, 'sandbox');
  mkdirSync(join(sandbox, 'real'), { recursive: true });
  writeFileSync(join(sandbox, 'real/file'), 'inside');
  writeFileSync(join(root, 'file'), 'outside');
  symlinkSync(root, join(sandbox, 'link'));
  const swapper = spawn(process.execPath, ['-e', SWAP], { cwd: sandbox });
  onTestFinished(async () => {
    swapper.kill('SIGKILL');
    await once(swapper, 'exit');
    rmSync(root, { recursive: true });
  });

  const seen: string[] = [];
  while (seen.length < 50) {
    const done = new AbortController();
    const chunks = await readSandboxFile(sandbox, 'dir/file', done.signal).catch(() => {});
    if (chunks) seen.push(await text(chunks));
    done.abort();
  }
  expect(new Set(seen)).toEqual(new Set(['inside']));
});
