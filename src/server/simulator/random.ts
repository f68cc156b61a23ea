import type { Random } from '../../model/clock.ts';

/** A Weyl sequence through an integer hash, so that neighbouring seeds have nothing in common. */
export function seededRandom(seed: number): Random {
  const mix = (n: number): number => {
    n = Math.imul(n ^ (n >>> 16), 0x21f0aaad);
    n = Math.imul(n ^ (n >>> 15), 0x735a2d97);
    return (n ^ (n >>> 15)) >>> 0;
  };
  let state = mix(seed);
  return () => mix((state = (state + 0x9e3779b9) | 0)) / 2 ** 32;
}
