import type { Letter } from '../contract.js';
import { element } from './dom.js';
import { dateTime, plural } from './format.js';

const block = (title: string, text: string): HTMLElement =>
  element('div', '', element('h3', '', title), element('pre', '', text));

/** One line that opens to the payload, headers and stack. */
export function letterView(letter: Letter, checkbox: HTMLInputElement): HTMLElement {
  const { id, error, headers, omitted } = letter;
  const summary = element(
    'summary',
    '',
    element('span', 'error', element('strong', '', error.name), ` ${error.message}`),
    element('code', 'id', id),
    element('span', 'muted attempts', plural(letter.attempts, 'attempt')),
    element('time', 'muted', dateTime(letter.failedAt)),
  );

  const rest = `\n… and ${plural(omitted, 'more character')}; "redis-mq dead show" prints them all.`;
  const headerLines = Object.entries(headers).map(([name, value]) => `${name}: ${value}`);
  const message = element('div', '', block('Payload', letter.payload + (omitted > 0 ? rest : '')));
  if (headerLines.length > 0) message.append(block('Headers', headerLines.join('\n')));
  if (letter.key !== undefined) message.append(block('Key', letter.key));
  // A stack starts with the message as it was when thrown, which may since have been added to.
  const [heading = '', ...causes] = letter.errorLines;
  const { stack = '' } = error;
  const own =
    stack.includes(heading.slice(error.name.length + 2)) && stack
      ? stack
      : `${heading}\n${stack}`.trim();
  const trace = [own, ...causes].join('\nCaused by ');

  const body = element(
    'div',
    'letter',
    message,
    element('div', '', block('Error', trace), block('Id', id)),
  );
  return element('li', '', checkbox, element('details', '', summary, body));
}
