import { mkdir, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { Controller } from '@nestjs/common';
import type { OnModuleInit } from '@nestjs/common';
import { EventPattern, Payload } from '@nestjs/microservices';
import { config } from '../shared/config.js';
import { OrderDto } from '../shared/dto.js';
import { Patterns } from '../shared/messages.js';

@Controller()
export class ReceiptsController implements OnModuleInit {
  async onModuleInit(): Promise<void> {
    await mkdir(config.receiptsFolder, { recursive: true });
  }

  /** The file is named after the order, so a second delivery only writes it again. */
  @EventPattern(Patterns.receipt)
  async write(@Payload() order: OrderDto): Promise<void> {
    const text = `Order ${order.orderId}\nUser ${order.userId} paid for voucher ${order.voucherId}.\n`;
    await writeFile(path.join(config.receiptsFolder, `${order.orderId}.txt`), text);
  }
}
