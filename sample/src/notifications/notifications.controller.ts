import { Controller } from '@nestjs/common';
import { Ctx, EventPattern, Payload } from '@nestjs/microservices';
import { RedisMqContext } from 'nestjs-redis-mq';
import type { RedisMqHandlerOptions } from 'nestjs-redis-mq';
import { OrderDto } from '../shared/dto.js';
import { Patterns } from '../shared/messages.js';
import { SmsService } from './sms.service.js';

@Controller()
export class NotificationsController {
  constructor(private readonly sms: SmsService) {}

  // eslint-disable-next-line @typescript-eslint/no-unnecessary-type-arguments -- Nest 12 needs it to allow @Ctx()
  @EventPattern<string>(Patterns.orderReserved, {
    // The provider's limit, shared by however many replicas there are.
    rateLimit: { max: 250, perMs: 1000 },
    // Short, so that the demo reaches a dead letter. The default keeps trying for eight minutes.
    retry: { attempts: 4, initialMs: 200 },
    timeoutMs: 10_000,
  } satisfies RedisMqHandlerOptions)
  async notify(
    @Payload() { userId, voucherId, orderId }: OrderDto,
    @Ctx() context: RedisMqContext,
  ): Promise<void> {
    const text = `Voucher ${voucherId} is reserved for you. Pay for order ${orderId} to keep it.`;
    await this.sms.send({ id: context.getId(), userId, text }, context.getSignal());
  }
}
