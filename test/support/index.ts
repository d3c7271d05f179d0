// What test files import. Scripts that run outside Jest import the single files instead, because
// @jest/globals cannot be loaded there.
export * from './admin.js';
export * from './aof.js';
export * from './app.js';
export * from './child.js';
export * from './cli.js';
export { canStepClock } from './clock.js';
export * from './cluster.js';
export * from './constants.js';
export * from './dashboard.js';
export * from './handlers.js';
export type { Harness } from './harness.js';
export * from './hosted-proxy.js';
export * from './lua.js';
export * from './messages.js';
export * from './ports.js';
export * from './proxy.js';
export * from './redis-server.js';
export * from './replication.js';
export * from './sandbox.js';
export * from './scenario.js';
export * from './sentinel.js';
export * from './spin.js';
export * from './starting.js';
export * from './traffic.js';
export * from './values.js';
export * from './wait.js';
export { inModes, World } from './world.js';
