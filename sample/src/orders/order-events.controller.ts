import { Controller, Inject } from '@nestjs/common';
import { Ctx, EventPattern, Payload } from '@nestjs/microservices';
import {
  RedisMqClient,
  RedisMqContext,
  RedisMqRecordBuilder,
  RejectMessageException,
} from 'nestjs-redis-mq';
import type { RedisMqHandlerOptions } from 'nestjs-redis-mq';
import { lastValueFrom } from 'rxjs';
import { config } from '../shared/config.js';
import { OrderEventDto } from '../shared/dto.js';
import { Patterns } from '../shared/messages.js';
import type { OrderEvent, OrderRef } from '../shared/messages.js';
import { BUS, RECEIPTS, TICKER } from './clients.js';
import { OrderStore } from './order-store.js';

const expiryId = ({ orderId }: OrderRef): string => `expire:${orderId}`;

@Controller()
export class OrderEventsController {
  constructor(
    private readonly store: OrderStore,
    @Inject(BUS) private readonly bus: RedisMqClient,
    @Inject(RECEIPTS) private readonly receipts: RedisMqClient,
    @Inject(TICKER) private readonly ticker: RedisMqClient,
  ) {}

  /** A payment never overtakes its order, and an expiry never overtakes a payment made in time. */
  // eslint-disable-next-line @typescript-eslint/no-unnecessary-type-arguments -- Nest 12 needs it to allow @Ctx()
  @EventPattern<string>(Patterns.order, {
    ordered: { by: 'userId' },
  } satisfies RedisMqHandlerOptions)
  async handle(
    @Payload() { type, ...order }: OrderEventDto,
    @Ctx() context: RedisMqContext,
  ): Promise<void> {
    if (type === 'place') this.place(order, context);
    else if (type === 'pay') await this.pay(order);
    else this.expire(order);
  }

  private place(order: OrderRef, context: RedisMqContext): void {
    // The status decides, not whether this call changed it: a replica may have died after its commit.
    const status = this.store.place(order);
    if (status !== 'reserved' && status !== 'paid') return;

    const reservation = new RedisMqRecordBuilder(order).setId(order.orderId);
    context.forward(Patterns.orderReserved, reservation.build());
    const expiry = new RedisMqRecordBuilder<OrderEvent>({ ...order, type: 'expire' })
      .setId(expiryId(order))
      .setDelay(config.paymentWindowMs);
    context.forward(Patterns.order, expiry.build());
    this.announceStock(order);
  }

  private async pay(order: OrderRef): Promise<void> {
    const status = this.store.pay(order);
    if (!status) throw new RejectMessageException('This user has placed no such order');
    // Turned down or expired, so there is nothing to charge for.
    if (status !== 'paid') return;

    await this.bus.cancel(Patterns.order, expiryId(order));
    const receipt = new RedisMqRecordBuilder(order).setId(order.orderId);
    await lastValueFrom(this.receipts.emit(Patterns.receipt, receipt.build()));
  }

  private expire(order: OrderRef): void {
    this.store.expire(order);
    this.announceStock(order);
  }

  /** Not awaited: a missed tick is no reason to fail an order, and the client logs it. */
  private announceStock({ voucherId }: OrderRef): void {
    const stock = this.store.stock(voucherId);
    if (stock) this.ticker.emit(Patterns.stockChanged, stock);
  }
}
