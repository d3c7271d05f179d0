// The ESLint rule that keeps imports under lib/ pointing one way. check-imports.mjs holds the Lua
// files to the same table.
import path from 'node:path';

export const lib = path.join(import.meta.dirname, '..', 'lib');

const BELOW_SETUP = [
  'core',
  'wire',
  'redis',
  'store',
  'pubsub',
  'modes',
  'producer',
  'consumer',
  'features',
];

// What each part may import besides itself. Only cli lists dashboard, and nothing lists cli,
// health or otel, so the main entry point cannot reach them or their optional dependencies, even
// indirectly.
const MAY_IMPORT = {
  core: [],
  wire: ['core'],
  redis: ['core', 'wire'],
  store: ['core', 'wire', 'redis'],
  pubsub: ['core', 'wire', 'redis', 'modes'],
  modes: ['core', 'wire', 'redis'],
  producer: ['core', 'wire'],
  consumer: ['core', 'producer'],
  features: ['core', 'wire', 'store', 'producer', 'consumer'],
  admin: ['core', 'wire', 'redis', 'store', 'modes', 'features', 'setup'],
  setup: BELOW_SETUP,
  nest: ['core', 'producer', 'consumer', 'features', 'admin', 'setup'],
  cli: ['core', 'wire', 'producer', 'setup', 'admin', 'nest', 'dashboard'],
  dashboard: ['core', 'admin', 'nest'],
  health: ['core', 'admin', 'nest'],
  otel: ['core', 'admin', 'nest'],
  index: [...BELOW_SETUP, 'setup', 'admin', 'nest'],
};

// The folders of lib/store/ that may not import each other.
export const MODES = ['streams', 'list'];

// The only features that may import another.
const FEATURE_MAY_IMPORT = { forward: ['dedupe'] };

const CONFINED_PACKAGES = [
  { name: /^ioredis(\/|$)/, parts: ['redis', 'cli'] },
  { name: /^(@nestjs\/|rxjs(\/|$))/, parts: ['nest', 'health', 'dashboard'] },
];

// From here on, a file is named by its path under lib/, with forward slashes.
const partOf = (file) => path.posix.parse(file.split('/')[0]).name;
const featureOf = (file) => /^features\/([^/]+)\//.exec(file)?.[1];
export const modeOf = (file) => MODES.find((mode) => file.startsWith(`store/${mode}/`));

/** Why one file of ours may not import another, or undefined if it may. */
export function findWrongWay(file, target) {
  const [from, to] = [file, target].map(partOf);
  const allowed = MAY_IMPORT[from];
  if (!allowed) return unplaced(from);
  if (from !== to) {
    if (allowed.includes(to)) return undefined;
    return `${from} may import ${allowed.join(', ') || 'nothing else of ours'}, not ${to}.`;
  }

  const [fromMode, toMode] = [file, target].map(modeOf);
  if (fromMode && toMode && fromMode !== toMode) {
    return `${fromMode} may not import ${toMode}. Put what modes share directly in lib/store/.`;
  }

  const [fromFeature, toFeature] = [file, target].map(featureOf);
  if (!toFeature || toFeature === fromFeature || file === 'features/index.ts') return undefined;
  if (FEATURE_MAY_IMPORT[fromFeature]?.includes(toFeature)) return undefined;
  return `${fromFeature ?? file} may not import ${toFeature}. Put what features share directly in lib/features/.`;
}

function unplaced(part) {
  return `Give '${part}' a place in scripts/one-way-imports.mjs.`;
}

function findViolation(file, specifier) {
  if (specifier.startsWith('.')) return findWrongWay(file, path.posix.join(file, '..', specifier));
  if (/^nestjs-redis-mq(\/|$)/.test(specifier)) return 'Inside lib/, import by relative path.';

  const part = partOf(file);
  if (!MAY_IMPORT[part]) return unplaced(part);
  const parts = CONFINED_PACKAGES.find(({ name }) => name.test(specifier))?.parts;
  if (!parts || parts.includes(part)) return undefined;
  return `Only ${parts.join(', ')} may import '${specifier}'.`;
}

export default {
  meta: { type: 'problem', schema: [] },
  create(context) {
    const file = path.relative(lib, context.filename).replaceAll(path.sep, '/');
    function check({ source }) {
      if (typeof source?.value !== 'string') return;
      const message = findViolation(file, source.value);
      if (message) context.report({ node: source, message });
    }
    return {
      ImportDeclaration: check,
      ImportExpression: check,
      ExportAllDeclaration: check,
      ExportNamedDeclaration: check,
      TSImportType: check,
    };
  },
};
