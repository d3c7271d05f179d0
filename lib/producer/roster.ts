const PAGE_SIZE = 256;

interface Page<Item> {
  number: number;
  items: (Item | undefined)[];
  count: number;
}

/**
 * Short-lived items by a rising serial number. A Map that they passed through would link its
 * outgrown tables to one another, and so carry every item into V8's old generation.
 */
export class Roster<Item> {
  private readonly pages = new Map<number, Page<Item>>();
  private newest: Page<Item> | undefined;

  add(serial: number, item: Item): void {
    const number = Math.floor(serial / PAGE_SIZE);
    let page = this.pages.get(number);
    if (page === undefined) {
      if (this.newest?.count === 0) this.pages.delete(this.newest.number);
      page = this.newest = { number, items: new Array<undefined>(PAGE_SIZE), count: 0 };
      this.pages.set(number, page);
    }
    page.items[serial % PAGE_SIZE] = item;
    page.count++;
  }

  get(serial: number): Item | undefined {
    return this.pages.get(Math.floor(serial / PAGE_SIZE))?.items[serial % PAGE_SIZE];
  }

  /** Returns whether it was there. */
  delete(serial: number): boolean {
    const number = Math.floor(serial / PAGE_SIZE);
    const page = this.pages.get(number);
    if (page?.items[serial % PAGE_SIZE] === undefined) return false;
    page.items[serial % PAGE_SIZE] = undefined;
    // The newest page stays, or one item at a time would need a new page for each.
    if (--page.count === 0 && page !== this.newest) this.pages.delete(number);
    return true;
  }

  /** Oldest first. Items may be added and deleted meanwhile. */
  *[Symbol.iterator](): Generator<Item> {
    for (const { items } of this.pages.values()) {
      for (const item of items) if (item !== undefined) yield item;
    }
  }
}
