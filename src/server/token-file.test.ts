import { expect, test } from 'vitest';
import { directoryWith } from '../../test/support/files.ts';
import { tokenFile } from './data-dir.ts';

test("a token that was saved by Windows PowerShell's > is read", () => {
  const token = 'a'.repeat(32);
  const dir = directoryWith({ 'admin.token': Buffer.from(`\ufeff${token}\r\n`, 'utf16le') });
  expect(tokenFile(dir, 'admin').token).toBe(token);
});
