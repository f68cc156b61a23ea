import { ensure } from '../../model/maps.ts';
import type { Room } from '../../model/room.ts';

const [CPU, REVOCABLE_CPU, RAM, DISK, GPU, PORTS, PLACES, RACK] = [0, 1, 2, 3, 4, 5, 6, 7];
/** Eight doubles: one cache line for each host. */
const WIDTH = 8;

/** Every host's offer in one typed array, so that a pass over thousands takes microseconds. */
export class OfferColumns {
  #cells = new Float64Array(64 * WIDTH);
  readonly #rackNumbers = new Map<string, number>();

  setOffer(seat: number, offer: Room): void {
    const at = this.#offsetOf(seat);
    const cells = this.#cells;
    cells[at + CPU] = offer.cpu;
    cells[at + REVOCABLE_CPU] = offer.revocableCpu;
    cells[at + RAM] = offer.ram;
    cells[at + DISK] = offer.disk;
    cells[at + GPU] = offer.gpu;
    cells[at + PORTS] = offer.ports;
    cells[at + PLACES] = offer.places;
  }

  setRack(seat: number, rack: string): void {
    const at = this.#offsetOf(seat);
    this.#cells[at + RACK] = ensure(this.#rackNumbers, rack, () => this.#rackNumbers.size);
  }

  covers(seat: number, need: Room): boolean {
    const cells = this.#cells;
    const at = seat * WIDTH;
    return (
      need.cpu <= cells[at + CPU]! &&
      need.ram <= cells[at + RAM]! &&
      need.disk <= cells[at + DISK]! &&
      need.revocableCpu <= cells[at + REVOCABLE_CPU]! &&
      need.gpu <= cells[at + GPU]! &&
      need.ports <= cells[at + PORTS]! &&
      need.places <= cells[at + PLACES]!
    );
  }

  /** More than the highest seat. */
  get seats(): number {
    return this.#cells.length / WIDTH;
  }

  /** More than the highest number of a rack. */
  get racks(): number {
    return this.#rackNumbers.size;
  }

  /** A small whole number, the same for hosts of one rack. */
  rack(seat: number): number {
    return this.#cells[seat * WIDTH + RACK]! | 0;
  }

  #offsetOf(seat: number): number {
    if (seat * WIDTH >= this.#cells.length) {
      const larger = new Float64Array(2 * seat * WIDTH);
      larger.set(this.#cells);
      this.#cells = larger;
    }
    return seat * WIDTH;
  }
}
