import { Logger } from '@nestjs/common';
import { RedisMqClient } from 'nestjs-redis-mq';

const report = (event) => console.log(JSON.stringify({ event }));

Logger.overrideLogger(false);
const client = new RedisMqClient({
  connection: JSON.parse(process.argv[2]).url,
  startTimeoutMs: 600_000,
});
client.on('error', () => report('ready'));
await client.connect();
await client.close();
report('closed');
