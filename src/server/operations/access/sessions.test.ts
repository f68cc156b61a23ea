import { expect, test } from 'vitest';
import { CODE_MS, MAX_CODES_PER_TOKEN, SignInCodes } from './sessions.ts';

test('a code expires', () => {
  const codes = new SignInCodes();
  const [early, late] = [codes.issue('t', 0), codes.issue('t', 0)];
  expect(codes.redeem(early.code, CODE_MS - 1)).toBe('t');
  expect(() => codes.redeem(late.code, CODE_MS)).toThrow('expired');
});

test("a flood of codes pushes out only that token's own", () => {
  const codes = new SignInCodes();
  const [other, oldest] = [codes.issue('other', 0), codes.issue('t', 0)];
  const kept = Array.from({ length: MAX_CODES_PER_TOKEN }, () => codes.issue('t', 0));
  expect(() => codes.redeem(oldest.code, 0)).toThrow('expired');
  expect(codes.redeem(kept[0].code, 0)).toBe('t');
  expect(codes.redeem(other.code, 0)).toBe('other');
});
