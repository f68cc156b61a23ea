import { hash as digest, timingSafeEqual } from 'node:crypto';

/** Secrets here are long and random, so a plain hash is enough to keep in their place. */
export function hashSecret(secret: string): string {
  return digest('sha256', secret);
}

export function secretMatches(secret: string | undefined, hash: string): boolean {
  return (
    secret !== undefined && timingSafeEqual(Buffer.from(hashSecret(secret)), Buffer.from(hash))
  );
}
