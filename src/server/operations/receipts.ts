/**
 * The answers to writes that carried an idempotency key. A receipt is a row of the transaction that
 * it answers, so after any crash either both exist or neither does.
 */
import { createHmac } from 'node:crypto';
import { DAY } from '../../model/clock.ts';
import { must, Refusal } from '../../model/errors.ts';
import { ensure } from '../../model/maps.ts';
import { Shares } from '../../model/shares.ts';
import { ascending, SortedSet } from '../../model/sorted-set.ts';
import type { ClusterView } from '../../scheduler/index.ts';
import type { Receipt } from '../../store/tables.ts';
import { type SealingKey, seal, sealingKey, unseal } from './secrets/sealing.ts';

export const RECEIPT_MS = DAY;
/** A receipt counts once for each KiB of its size, rounded up. */
export const MAX_RECEIPTS = 50_000;
const EXPIRED_PER_WRITE = 100;

/**
 * A request with an idempotency key. All three parts are derived from the caller's token or session,
 * which the database does not hold. So a key is the caller's own, and a receipt gives away neither a
 * new token in its answer nor a secret in its request.
 */
export interface KeyedRequest {
  readonly id: string;
  readonly fingerprint: string;
  readonly sealingKey: SealingKey;
}

/** `request` is all that makes two requests the same one. */
export function keyedRequest(credential: string, key: string, request: string): KeyedRequest {
  const derive = (use: string, text = ''): Buffer =>
    createHmac('sha256', credential).update(`${use}\n${key}\n`).update(text).digest();
  return {
    id: derive('id').toString('base64url'),
    fingerprint: derive('fingerprint', request).toString('base64url'),
    sealingKey: sealingKey(derive('answer')),
  };
}

const weightOf = ({ sealed }: Receipt): number => Math.ceil(sealed.length / 1024);
const placeOf = (id: string) => ({ role: 'receipts', name: id });

export class Receipts {
  readonly #cluster: Pick<ClusterView, 'tables' | 'clock'>;
  readonly #shares: Shares;
  readonly #byId = new Map<string, Receipt>();
  readonly #keysByTenant = new Map<string, SortedSet<number>>();

  constructor(cluster: Pick<ClusterView, 'tables' | 'clock'>, limit = MAX_RECEIPTS) {
    this.#cluster = cluster;
    this.#shares = new Shares(limit);
    // A receipt is added or deleted, and never changed.
    cluster.tables.receipts.index((before, after) => {
      const receipt = (after ?? before)!;
      const { key, id, tenant } = receipt;
      const keys = ensure(this.#keysByTenant, tenant, () => new SortedSet(ascending));
      this.#shares.add(tenant, after ? weightOf(receipt) : -weightOf(receipt));
      if (after) {
        this.#byId.set(id, after);
        keys.add(key);
      } else {
        this.#byId.delete(id);
        keys.delete(key);
        if (keys.size === 0) this.#keysByTenant.delete(tenant);
      }
    });
  }

  /** What this request was answered, if it is a repeat. Refuses another request under the same key. */
  find<T>(request: KeyedRequest): { answer: T } | undefined {
    const receipt = this.#byId.get(request.id);
    if (!receipt || this.#isExpired(receipt)) return undefined;
    if (receipt.fingerprint !== request.fingerprint) {
      throw new Refusal(
        'key-reused',
        'This Idempotency-Key was used for another request; give each request a key of its own.',
      );
    }
    const text = unseal(request.sealingKey, { ...placeOf(receipt.id), sealed: receipt.sealed });
    return JSON.parse(must(text, 'the answer in a receipt').toString()) as { answer: T };
  }

  /**
   * Call inside the request's transaction. At the limit, the tenant that holds the most loses its
   * oldest.
   */
  keep(request: KeyedRequest, tenant: string, answer: unknown): void {
    const { receipts } = this.#cluster.tables;
    const { id, fingerprint } = request;
    const expired = receipts.take(EXPIRED_PER_WRITE).filter((old) => this.#isExpired(old));
    for (const old of [...expired, this.#byId.get(id)]) if (old) receipts.delete(old.key);

    const text = Buffer.from(JSON.stringify({ answer }));
    const { sealed } = seal(request.sealingKey, placeOf(id), text);
    const atMs = this.#cluster.clock.now();
    receipts.put({ key: receipts.nextKey, id, fingerprint, tenant, atMs, sealed });
    while (this.#shares.total > this.#shares.limit) {
      receipts.delete(this.#keysByTenant.get(this.#shares.largest()!)!.first()!);
    }
  }

  #isExpired({ atMs }: Receipt): boolean {
    return atMs + RECEIPT_MS <= this.#cluster.clock.now();
  }
}
