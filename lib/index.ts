export { RedisMqError } from './core/errors.js';
export type { ErrorDetails as RedisMqErrorDetails, RedisMqErrorCode } from './core/errors.js';
export type {
  RedisMqClientEvents,
  RedisMqFailureEvent,
  RedisMqQueueEvent,
  RedisMqServerEvents,
  RedisMqStatus,
} from './core/events.js';
export type {
  RedisMqEventSource,
  RedisMqInstrumentation,
  RedisMqProcessing,
  RedisMqSending,
} from './core/instrumentation.js';
export type {
  RedisMqCommonOptions,
  RedisMqConfirmOptions,
  RedisMqConnection,
  RedisMqConsumeOptions,
  RedisMqCredentials,
  RedisMqHandlerOptions,
  RedisMqMode,
  RedisMqRecordOptions,
} from './core/options.js';
export { RedisMqClient } from './nest/client.js';
export type { RedisMqClientOptions } from './nest/client.js';
export { RedisMqContext } from './nest/context.js';
export { RejectMessageException, RetryLaterException } from './nest/exceptions.js';
export { RedisMqRecordBuilder } from './producer/record.js';
export type { RedisMqRecord } from './producer/record.js';
export { REDIS_MQ, RedisMqServer } from './nest/server.js';
export type { RedisMqServerOptions, RedisMqServerState } from './nest/server.js';
export { RedisMqAdmin } from './nest/admin.js';
export type * from './core/admin-types.js';
