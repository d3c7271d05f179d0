import type { Scenario } from './scenario.js';

export interface OrderLine {
  sku: string;
  name: string;
  quantity: number;
  priceCents: number;
  isGift: boolean;
}

export interface Message {
  seq: number;
  userId: number;
  /** When the handler should ideally start, on `nowMs`'s clock; 0 where latency is not measured. */
  dueAtMs: number;
  note: string;
  lines?: OrderLine[];
}

const PLAIN_PAYLOAD_BYTES = 110;
const PRODUCTS = ['Steel water bottle', 'Café crème, 250 g', 'USB-C cable, 2 m', '抹茶 tea whisk'];

/** The system's monotonic clock, which every process on the machine shares. */
export function nowMs(): number {
  return Number(process.hrtime.bigint()) / 1e6;
}

function linesFilling(bytes: number): OrderLine[] {
  const lines: OrderLine[] = [];
  while (Buffer.byteLength(JSON.stringify(lines)) < bytes) {
    const index = lines.length;
    lines.push({
      sku: `SKU-${10_000 + index * 37}`,
      name: PRODUCTS[index % PRODUCTS.length]!,
      quantity: 1 + (index % 5),
      priceCents: 499 + index * 150,
      isGift: index % 7 === 0,
    });
  }
  return lines;
}

export function messageFactory({
  payloadBytes = PLAIN_PAYLOAD_BYTES,
  orderedKeys = 1000,
  isOrder,
}: Scenario): (seq: number, dueAtMs?: number) => Message {
  const typical: Message = { seq: 10_000, userId: 100, dueAtMs: 0, note: '' };
  const spareBytes = payloadBytes - JSON.stringify(typical).length;
  if (isOrder) {
    const [note, lines] = ['Leave it with a neighbour', linesFilling(spareBytes)];
    return (seq, dueAtMs = 0) => ({ seq, userId: seq % orderedKeys, dueAtMs, note, lines });
  }
  const note = 'x'.repeat(spareBytes);
  return (seq, dueAtMs = 0) => ({ seq, userId: seq % orderedKeys, dueAtMs, note });
}
