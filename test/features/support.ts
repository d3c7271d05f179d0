export { emit, emitAll, record, STORED_MODES } from '../support/index.js';
