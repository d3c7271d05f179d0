/**
 * The ends of key names, which the stored format fixes. The scripts read these by `require('layout')`.
 * A feature names its own.
 */
export const LAYOUT = {
  // After a pattern's base.
  mode: ':mode',
  info: ':info',
  groups: ':groups',
  arrived: ':arrived',
  requests: ':requests',
  expiries: ':expiries',
  receipts: ':sent:',
  group: ':g:',
  // After a group's base.
  consumers: ':consumers',
  state: ':state',
  ready: ':ready',
  schedule: ':schedule',
  retries: ':retries',
  presence: ':presence',
  lane: ':line:',
  // After a group's base, and before a consumer's name.
  held: ':held:',
  stalled: ':stalled:',
  elements: ':elements:',
  // Format 1 kept those in two lists.
  backup: ':backup:',
  backupRefs: ':backup-refs:',
} as const;
