import { expect, test } from 'vitest';
import { diskOffer, memoryOffer } from './offer.ts';

const GIB = 1024;

test.each([
  [1 * GIB, { ram: 704, places: 32 }],
  [16 * GIB, { ram: 14_592, places: 512 }],
  [256 * GIB, { ram: 254_464, places: 1536 }],
])('of %i MiB, the system and the log keepers get theirs first', (total, offer) => {
  expect(memoryOffer(total)).toEqual(offer);
});

test('the disk on offer leaves out what others use, the cache and what is to stay free', () => {
  const disk = { sizeMib: 1000 * GIB, freeMib: 600 * GIB };
  expect(diskOffer(disk, 0, {})).toBe((600 - 20 - 5) * GIB);
  expect(diskOffer(disk, 0, { cacheSize: 100 * GIB, minFreeDisk: GIB })).toBe(499 * GIB);
  // Our own tasks have used 200GiB.
  expect(diskOffer({ ...disk, freeMib: 400 * GIB }, 200 * GIB, {})).toBe(575 * GIB);
  // A disk that others have nearly filled still offers most of the rest.
  expect(diskOffer({ ...disk, freeMib: 10 * GIB }, 0, {})).toBe(7 * GIB);
});
