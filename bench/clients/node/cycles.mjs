// Measures lock and unlock cycles of one caller: through the client, bare stubs or redlock.
import { createRequire } from "node:module";
import { promisify } from "node:util";
import { Client, credentials } from "@grpc/grpc-js";
import Redis from "ioredis";
import Redlock from "redlock";

const fromClient = createRequire(new URL("../../../clients/node/package.json", import.meta.url));
const NAME = "bench";

const PEERS = {
  client(address) {
    const client = new (fromClient("sidelock").Client)(address);
    return async () => (await client.lock(NAME)).unlock();
  },
  stubs(address) {
    const messages = fromClient("./dist/generated/sidelock/v1/lock.js");
    // The library's fastest settings.
    const options = { "grpc.enable_channelz": 0, "grpc.enable_retries": 0 };
    const grpc = new Client(address, credentials.createInsecure(), options);
    const [lock, unlock] = ["Lock", "Unlock"].map((method) => {
      const encode = (it) => Buffer.from(messages[`${method}Request`].encode(it).finish());
      const { decode } = messages[`${method}Response`];
      const path = `/sidelock.v1.LockService/${method}`;
      return promisify(grpc.makeUnaryRequest.bind(grpc, path, encode, decode));
    });
    const request = messages.LockRequest.fromPartial({ name: NAME });
    return async () => unlock({ handle: (await lock(request)).grant.handle });
  },
  redis(address) {
    const redlock = new Redlock([new Redis(`redis://${address}`)]);
    return async () => (await redlock.acquire([NAME], 10_000)).release();
  },
};

async function rate(cycle, seconds) {
  const started = performance.now();
  let cycles = 0;
  for (; performance.now() - started < seconds * 1000; cycles++) await cycle();
  return (cycles * 1000) / (performance.now() - started);
}

const [peer, address, seconds] = process.argv.slice(2);
if (!Object.hasOwn(PEERS, peer) || !(seconds > 0)) {
  console.error("usage: run client|stubs|redis ADDRESS SECONDS");
  process.exit(2);
}
const cycle = PEERS[peer](address);
await rate(cycle, 2); // The compiler's warm-up.
console.log(String(Math.round(await rate(cycle, seconds))));
process.exit();
