/** What a table is given while it is written. */
export interface Writer {
  /** A link to the table that lists this part instead, if the manual has one. */
  linkTo(part: string): string | undefined;
  /** Notes that something has no description, and says where to give one. */
  lacks(fix: string): void;
}
