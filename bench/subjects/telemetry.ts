import { metrics } from '@opentelemetry/api';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { NodeTracerProvider } from '@opentelemetry/sdk-trace-node';
import { RedisMqTelemetry } from 'nestjs-redis-mq/otel';

/** Without a reader, the SDK would record nothing. */
class IdleReader extends MetricReader {
  protected async onForceFlush(): Promise<void> {}
  protected async onShutdown(): Promise<void> {}
}

new NodeTracerProvider().register();
metrics.setGlobalMeterProvider(new MeterProvider({ readers: [new IdleReader()] }));

/** Records every span and metric, and exports none. */
export const instrumentation = new RedisMqTelemetry();
