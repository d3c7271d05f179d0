import { type NestInterceptor, UseInterceptors, UsePipes, ValidationPipe } from '@nestjs/common';
import { Type } from 'class-transformer';
import { IsBoolean, IsInt, IsNumber, IsOptional, IsString, ValidateNested } from 'class-validator';
import type { Message, OrderLine } from '../message.js';
import type { Route } from './nest-app.js';

class OrderLineDto implements OrderLine {
  @IsString() sku!: string;
  @IsString() name!: string;
  @IsInt() quantity!: number;
  @IsInt() priceCents!: number;
  @IsBoolean() isGift!: boolean;
}

class MessageDto implements Message {
  @IsInt() seq!: number;
  @IsInt() userId!: number;
  @IsNumber() dueAtMs!: number;
  @IsString() note!: string;
  @IsOptional() @ValidateNested() @Type(() => OrderLineDto) lines?: OrderLineDto[];
}

const pipe = new ValidationPipe({ transform: true });
const passThrough: NestInterceptor = { intercept: (_context, next) => next.handle() };

export const validate = (message: Message): Promise<Message> =>
  pipe.transform(message, { type: 'body', metatype: MessageDto });

export const validation: Partial<Route> = {
  payloadType: MessageDto,
  decorators: [UsePipes(pipe), UseInterceptors(passThrough)],
};
