import { ClientProxy } from '@nestjs/microservices';
import type { MsPattern } from '@nestjs/microservices';
import { Admin } from '../admin/admin.js';
import { toRoute } from '../core/patterns.js';

/** Nest offers its normalisation only as a protected method, which uses no state. */
const proxy = ClientProxy.prototype as unknown as { normalizePattern(pattern: MsPattern): string };

/** Shows and operates the queues in one Redis. See docs/admin.md. */
export class RedisMqAdmin extends Admin {
  /** Nest calls this on an admin that is a provider. */
  onApplicationShutdown(): Promise<void> {
    return this.close();
  }

  protected routeOf(pattern: unknown): string {
    return toRoute(pattern, (given: MsPattern) => proxy.normalizePattern(given));
  }
}
