import type { DatabaseSync, StatementSync } from 'node:sqlite';
import type { OnModuleDestroy } from '@nestjs/common';
import type { Order, OrderRef, OrderStatus, Stock } from '../shared/messages.js';
import { atomically, openDatabase } from './database.js';

const SQL = {
  order: 'SELECT * FROM orders WHERE orderId = :orderId',
  orders: 'SELECT * FROM orders',
  held: `SELECT 1 FROM orders
    WHERE voucherId = :voucherId AND userId = :userId AND status IN ('reserved', 'paid')`,
  insert: 'INSERT INTO orders VALUES (:orderId, :voucherId, :userId, :status)',
  settle: `UPDATE orders SET status = :status
    WHERE orderId = :orderId AND userId = :userId AND voucherId = :voucherId AND status = 'reserved'`,
  stock: 'SELECT * FROM vouchers WHERE voucherId = :voucherId',
  offer: 'INSERT INTO vouchers (voucherId, remaining) VALUES (:voucherId, :count)',
  adjust: `UPDATE vouchers SET remaining = remaining + :change, version = version + 1
    WHERE voucherId = :voucherId`,
};

type Statements = Record<keyof typeof SQL, StatementSync>;

/**
 * The rules of the sale. A message can arrive again after a crash, so every change is one
 * transaction that does nothing the second time.
 */
export class OrderStore implements OnModuleDestroy {
  private readonly database: DatabaseSync;
  private readonly sql: Statements;

  constructor(file: string) {
    this.database = openDatabase(file);
    const prepared = Object.entries(SQL).map(([name, text]) => [name, this.database.prepare(text)]);
    this.sql = Object.fromEntries(prepared) as Statements;
  }

  onModuleDestroy(): void {
    this.database.close();
  }

  /** Puts a new voucher on sale. */
  offer(voucherId: string, count: number): void {
    this.sql.offer.run({ voucherId, count });
  }

  /** Reserves a voucher or records why not, and gives the order's status. */
  place(order: OrderRef): OrderStatus {
    return atomically(this.database, () => {
      const known = this.find(order.orderId);
      if (known) return known.status;
      const status = this.decide(order);
      this.sql.insert.run({ ...order, status });
      if (status === 'reserved') this.sql.adjust.run({ voucherId: order.voucherId, change: -1 });
      return status;
    });
  }

  /** Marks a reserved order as paid. Gives its status, or nothing if this user placed no such order. */
  pay(order: OrderRef): OrderStatus | undefined {
    this.sql.settle.run({ ...order, status: 'paid' });
    const known = this.find(order.orderId);
    const isSame = known?.userId === order.userId && known.voucherId === order.voucherId;
    return isSame ? known.status : undefined;
  }

  /** Puts the voucher of an order that is still unpaid back on sale. */
  expire(order: OrderRef): void {
    atomically(this.database, () => {
      const { changes } = this.sql.settle.run({ ...order, status: 'expired' });
      if (changes > 0) this.sql.adjust.run({ voucherId: order.voucherId, change: 1 });
    });
  }

  find(orderId: string): Order | undefined {
    const row = this.sql.order.get({ orderId }) as Order | undefined;
    return row && { orderId, voucherId: row.voucherId, userId: row.userId, status: row.status };
  }

  all(): Order[] {
    return this.sql.orders.all().map((row) => ({ ...row }) as unknown as Order);
  }

  stock(voucherId: string): Stock | undefined {
    const row = this.sql.stock.get({ voucherId }) as Stock | undefined;
    return row && { voucherId, remaining: row.remaining, version: row.version };
  }

  private decide({ voucherId, userId }: OrderRef): OrderStatus {
    const stock = this.stock(voucherId);
    if (!stock) return 'unknown-voucher';
    if (this.sql.held.get({ voucherId, userId })) return 'duplicate';
    return stock.remaining > 0 ? 'reserved' : 'sold-out';
  }
}
