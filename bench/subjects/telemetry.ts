import { metrics } from '@opentelemetry/api';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { RedisMqTelemetry } from 'nestjs-redis-mq/otel';
import { registerTracing } from '../../test/support/tracing.js';

/** Without a reader, the SDK would record nothing. */
class IdleReader extends MetricReader {
  protected async onForceFlush(): Promise<void> {}
  protected async onShutdown(): Promise<void> {}
}

registerTracing();
metrics.setGlobalMeterProvider(new MeterProvider({ readers: [new IdleReader()] }));

/** Records every span and metric, and exports none. */
export const instrumentation = new RedisMqTelemetry();
