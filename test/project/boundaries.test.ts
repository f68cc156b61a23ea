import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { directoryWith } from '../support/files.ts';

function check(files) {
  const root = directoryWith(files);
  const { status, stdout } = spawnSync('node', ['scripts/check-boundaries.js', root]);
  return { status, said: String(stdout).replaceAll(`${root}/`, '').trim() };
}

test.each([
  ['model/a.ts', "import { b } from '../store/b.ts';", 'model may not import from store'],
  [
    'server/a.ts',
    "import type { B } from '../host/agent/b.ts';",
    'server may not import from host',
  ],
  ['host/runtime/a.ts', "import '../agent/b.ts';", 'host/runtime may not import from host/agent'],
  [
    'scheduler/state/a.ts',
    "import '../queue/b.ts';",
    'scheduler/state may not import from scheduler/queue',
  ],
  ['server/api/a.ts', "import '../../scheduler/cluster.ts';", 'import the scheduler through'],
  [
    'server/simulator/a.ts',
    "export * from '../api/b.ts';",
    'server/simulator may not import from server/api',
  ],
  ['scheduler/jobs/a.ts', "await import('../../cli/b.ts');", 'scheduler may not import from cli'],
  ['store/a.ts', "import 'node:fs/promises';", 'store is pure and may not import node:fs/promises'],
  ['store/a.ts', "import 'fs';", 'store is pure and may not import fs'],
  ['model/a.ts', 'const now = Date.now;', 'model is pure and may not use Date.now'],
  ['model/a.ts', 'new Date();', 'model is pure and may not use new Date()'],
  ['scheduler/a.ts', 'setTimeout(f, 1);', 'scheduler is pure and may not use setTimeout'],
  ['scheduler/a.ts', 'Math.random();', 'scheduler is pure and may not use Math.random'],
])('a planted breach fails the check: %s %s', (path, code, breach) => {
  const { status, said } = check({ [path]: `// é\n${code}` });
  expect(said).toContain(`${path}:2: ${breach}`);
  expect(status).toBe(1);
});

test('a folder that is in no layer fails the check', () => {
  const { status, said } = check({ 'utils/a.ts': '' });
  expect(said).toContain('utils is in no layer');
  expect(status).toBe(1);
});

test('imports downwards, a clock that is passed in, comments and tests all pass', () => {
  const { status } = check({
    'server/a.ts': "import 'node:fs'; import '../scheduler/index.ts'; Date.now();",
    'scheduler/index.ts': "import '../model/c.ts'; clock.setTimeout(f); new Date(0); // Date.now()",
    'model/c.test.ts': "import 'node:fs';",
  });
  expect(status).toBe(0);
});

test('the linter refuses an import cycle within a folder', () => {
  const root = directoryWith({
    'a.ts': "import { b } from './b.ts'; export const a = () => b;",
    'b.ts': "import { a } from './a.ts'; export const b = () => a;",
  });
  const lint = spawnSync('node_modules/.bin/oxlint', ['--config', '.oxlintrc.json', root]);
  expect(String(lint.stdout)).toContain('no-cycle');
  expect(lint.status).toBe(1);
});
