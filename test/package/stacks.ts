/** What an application has installed before it adds this package. */
export interface Stack {
  name: string;
  type: 'commonjs' | 'module';
  dependencies: Record<string, string>;
  optionalPeers: Record<string, string>;
}

const nest = (version: string) =>
  Object.fromEntries(
    ['common', 'core', 'microservices', 'platform-express', 'testing'].map((name) => [
      `@nestjs/${name}`,
      version,
    ]),
  );

const COMMON = {
  '@jest/globals': '30',
  '@types/node': '26',
  jest: '30',
  'reflect-metadata': '0.2',
  rxjs: '7',
  'ts-jest': '29',
};

export const NEST_11: Stack = {
  name: 'CommonJS, Nest 11, ioredis 5',
  type: 'commonjs',
  dependencies: { ...COMMON, ...nest('11'), ioredis: '5', typescript: '5' },
  optionalPeers: { '@nestjs/terminus': '11', '@opentelemetry/api': '1' },
};

export const NEST_12: Stack = {
  name: 'ESM, Nest 12, ioredis 6',
  type: 'module',
  dependencies: { ...COMMON, ...nest('12'), ioredis: '6', typescript: '6.0' },
  optionalPeers: { '@nestjs/terminus': '12', '@opentelemetry/api': '1' },
};

export const OLDEST: Stack = {
  ...NEST_11,
  name: 'CommonJS, Nest 11.0, ioredis 5.4',
  dependencies: { ...NEST_11.dependencies, ...nest('11.0'), ioredis: '5.4.1' },
};
