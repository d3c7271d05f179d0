import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

export const PAGES = [
  'README.md',
  'CONTRIBUTING.md',
  'CHANGELOG.md',
  'sample/README.md',
  ...readdirSync(path.join(ROOT, 'docs'))
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];

export const readPage = (page: string) => readFileSync(path.join(ROOT, page), 'utf8');

/** The imports that a fragment may leave out. A whole file starts with its name, and gets none. */
const IMPORTS = {
  '@nestjs/common': 'Controller Get Injectable Module',
  '@nestjs/core': 'NestFactory',
  '@nestjs/microservices': 'ClientsModule Ctx EventPattern MessagePattern Payload',
  rxjs: 'firstValueFrom',
  'nestjs-redis-mq':
    'REDIS_MQ RedisMqAdmin RedisMqClient RedisMqContext RedisMqHandlerOptions RedisMqRecordBuilder ' +
    'RedisMqServer RejectMessageException RetryLaterException',
};

function completeFragment(code: string) {
  const imported = (code.match(/^import [^;]*;/gm) ?? []).join();
  const imports = Object.entries(IMPORTS).map(([source, names]) => {
    const missing = names.split(' ').filter((name) => !new RegExp(`\\b${name}\\b`).test(imported));
    return `import { ${missing.join(', ')} } from '${source}';`;
  });
  const isMethod = /^@(Event|Message)Pattern/.test(code);
  return [isMethod ? `class Handlers { ${code} }` : code, ...imports].join('\n');
}

/** Makes a project outside the checkout, with a file for each TypeScript block in the docs. */
export function writeProject() {
  const folder = mkdtempSync(path.join(tmpdir(), 'redis-mq-docs-'));
  const project = path.join(folder, 'app');
  mkdirSync(path.join(project, 'node_modules'), { recursive: true });
  symlinkSync(path.join(ROOT, 'node_modules'), path.join(folder, 'node_modules'));
  symlinkSync(ROOT, path.join(project, 'node_modules', 'nestjs-redis-mq'));

  const write = (name: string, text: string) => writeFileSync(path.join(project, name), text);
  for (const page of PAGES) {
    [...readPage(page).matchAll(/^```ts\n(.*?)^```/gms)].forEach(([, code = ''], index) => {
      const fileName = /^\/\/ ([\w.-]+\.ts)\n/.exec(code)?.[1];
      write(
        fileName ?? `${page.replace('/', '-')}-${index + 1}.ts`,
        fileName ? code : completeFragment(code),
      );
    });
  }
  write('surroundings.d.ts', readPage('test/docs/surroundings.d.ts'));
  write('package.json', '{ "type": "module" }');
  const compilerOptions = {
    ...{ strict: true, module: 'nodenext', target: 'es2025', types: ['node'], skipLibCheck: true },
    ...{ experimentalDecorators: true, emitDecoratorMetadata: true },
  };
  write('tsconfig.json', JSON.stringify({ compilerOptions }));
  return { folder, project };
}
