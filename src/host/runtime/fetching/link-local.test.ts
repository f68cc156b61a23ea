/** Addresses are only compared here. Nothing is looked up or sent. */
import { expect, test } from 'vitest';
import { avoidingLinkLocal } from './link-local.ts';

const forHost = (host, resolve?) => avoidingLinkLocal(new URL(`http://${host}/file`), resolve);

test.each(['169.254.1.2', '0xa9fe0102', '[::ffff:169.254.1.2]', '[fe80::1]'])(
  'a URL that names %s is refused',
  (host) => expect(() => forHost(host)).toThrow('link-local'),
);

test.each([
  [[{ address: '127.0.0.1' }, { address: '169.254.1.2' }], true],
  ['169.254.1.2', true],
  [[{ address: '127.0.0.1' }, { address: '::1' }], false],
])('a name is judged by all that it resolves to: %j', (found, isRefused) => {
  const errors = [];
  const lookUp = forHost('files.test', (_name, _options, done) => done(null, found));
  lookUp('files.test', {}, (error) => errors.push(error));
  expect(errors).toEqual([isRefused ? expect.any(Error) : null]);
});
