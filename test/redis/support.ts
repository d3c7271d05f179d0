export { World as ConnectingWorld, echo, everything } from '../support/index.js';
