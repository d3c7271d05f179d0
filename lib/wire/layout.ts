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
  receipts: ':sent:',
  group: ':g:',
  // After a group's base.
  consumers: ':consumers',
  state: ':state',
  ready: ':ready',
  retries: ':schedule',
  lane: ':line:',
  // After a group's base, and before a consumer's name.
  held: ':held:',
  unseen: ':unseen:',
  stalled: ':stalled:',
  backup: ':backup:',
  backupRefs: ':backup-refs:',
} as const;
