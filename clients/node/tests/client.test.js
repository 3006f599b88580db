const { execFile } = require("node:child_process");
const { once } = require("node:events");
const { readdirSync } = require("node:fs");
const { join } = require("node:path");
const { setImmediate: nextTurn, setTimeout: sleep } = require("node:timers/promises");
const { promisify } = require("node:util");
const { Worker } = require("node:worker_threads");
const { buildSync } = require("esbuild");
const { BusyError, Client, withOwner } = require("sidelock");
const { ownerHeader } = require("../dist/owner.js");
const { startSidecar } = require("./sidecar.js");

// A hold with this ttl does not free itself during a test.
const LONG = { ttlMs: 3_600_000 };
const HOLDS = Number(process.env.HOLDS ?? 300);

const block = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

jest.setTimeout(60_000 + HOLDS * 30);
let sidecar;
let client;
beforeEach(async () => {
  sidecar = await startSidecar();
  client = new Client(sidecar.address);
});
afterEach(() => {
  client.close();
  sidecar.stop();
});

describe("a blocked event loop", () => {
  test("keeps holds whose renewals arrived, even if they are checked before the loop has run", async () => {
    const [kept, unlocked, checked, watched] = await Promise.all(
      ["a", "b", "c", "d"].map((name) => client.lock(name, { ttlMs: 1_000 })),
    );
    const { signal } = watched;

    block(1_500);

    checked.check();
    expect(signal.aborted).toBe(false);
    await unlocked.unlock();
    await sleep(600);
    kept.check();
    await Promise.all([kept, checked, watched].map((hold) => hold.unlock()));
  });

  test("does not hide a hold that ended meanwhile", async () => {
    const { signal } = await client.lock("b", { maxHoldMs: 500 });
    const work = client.withLock("a", { maxHoldMs: 500 }, () => {
      block(700);
      expect(() => signal.throwIfAborted()).toThrow(/event loop was blocked/);
    });

    await expect(work).rejects.toMatchObject({ name: "LostError" });
  });

  test("is not blamed on the sidecar", async () => {
    const impatient = new Client(sidecar.address, { patienceMs: 200 });
    const calls = Promise.all([impatient.lock("a"), impatient.leader("e")]);

    block(1_200);

    await (await calls)[0].unlock();
    impatient.close();
  });
});

describe("no lock stays for nobody", () => {
  test("after an abort at any moment", async () => {
    for (let turns = 0; turns < 60; turns++) {
      const controller = new AbortController();
      const options = { ...LONG, signal: controller.signal };
      const call = client.withLock(`${turns}`, options, () => {}).catch((error) => error);
      for (let turn = 0; turn < turns % 6; turn++) await nextTurn();
      block(turns % 5);
      controller.abort();

      expect([undefined, controller.signal.reason]).toContain(await call);
    }

    await sidecar.untilNoLocks();
  });

  const refusal = new Error("no time to wait");
  const refuse = () => {
    throw refusal;
  };
  test.each([refuse, async () => refuse()])("after onQueued fails", async (onQueued) => {
    const holder = await client.lock("a");

    await expect(client.lock("a", { ...LONG, onQueued })).rejects.toBe(refusal);

    await holder.unlock();
    await sidecar.untilNoLocks();
  });

  test("when the client closes with a grant and an unlock on their way", async () => {
    const holder = await client.lock("a", { ...LONG, lockDelayMs: 3_600_000 });
    const waiter = client.lock("b", LONG).catch((error) => error.name);
    await nextTurn();
    block(100);
    const unlocking = holder.unlock();

    client.close();

    await unlocking;
    const outcome = await waiter;
    // On a busy machine the grant can win the race, and is then the app's.
    if (outcome.fencingToken) return expect(outcome.signal.reason.cause).toBe("closed");
    expect(outcome).toBe("UnavailableError");
    await sidecar.untilNoLocks();
  });

  test("when a worker thread is terminated", async () => {
    const program = `
      const { parentPort, workerData } = require("node:worker_threads");
      const { Client } = require(workerData.module);
      new Client(workerData.address).lock("a", { ttlMs: 1000 }).then(() => parentPort.postMessage(0));`;
    const workerData = { module: require.resolve("sidelock"), address: sidecar.address };
    const worker = new Worker(program, { eval: true, workerData });
    await once(worker, "message");
    await expect(client.lock("a", { waitMs: 1_200 })).rejects.toThrow(BusyError);

    await worker.terminate();

    await sidecar.untilNoLocks();
  });
});

test("a generator, whose body would run unlocked, is refused", async () => {
  for (const work of [function* () {}, async function* () {}]) {
    await expect(client.withLock("a", LONG, work)).rejects.toThrow(/generator/);
  }
  await sidecar.untilNoLocks();
});

test("bad input is named", async () => {
  expect(() => new Client({ patienceMs: 1 })).toThrow(/address/);
  expect(() => new Client("localhost:70000")).toThrow(/address/);
  expect(() => new Client("", { patience: 1 })).toThrow(/patienceMs/);
  expect(() => new Client("", { patienceMs: 0 })).toThrow(/patienceMs/);
  await expect(client.lock("a", { onQueued: true })).rejects.toThrow(/onQueued/);
  await expect(client.check("a", undefined)).rejects.toThrow(/token/);
  await client.withLock("a", async (hold) => {
    await expect(hold.extend(5_000)).rejects.toThrow(/ttlMs/);
    await expect(hold.extend({ ttl: 5_000 })).rejects.toThrow(/ttlMs/);
  });
});

test("calls share an owner only inside withOwner", async () => {
  const owner = () => ownerHeader().get("sidelock-owner")[0];

  expect(owner()).not.toBe(owner());
  const later = withOwner("order 7", () => nextTurn().then(owner));
  expect(await later).toBe(`pid%20${process.pid}/order%207`);
});

test("a minified bundle runs away from node_modules, and exits by itself", async () => {
  const contents = `
    import { Client } from "sidelock";
    new Client().withLock("a", (hold) => console.log("token", hold.fencingToken));`;
  const outfile = join(sidecar.directory, "bundle.js");
  const stdin = { contents, resolveDir: __dirname };
  buildSync({ stdin, outfile, bundle: true, minify: true, platform: "node" });

  const env = { SIDELOCK_ADDR: sidecar.address };
  const { stdout } = await promisify(execFile)(process.execPath, [outfile], { env });

  expect(stdout).toMatch(/^token \d+/);
});

test(`${HOLDS} holds take few threads`, async () => {
  const threads = () => readdirSync("/proc/self/task").length;
  const ttlMs = Math.max(2_000, HOLDS * 3);
  const before = threads();
  const holds = [];

  for (let name = 0; name < HOLDS; name++) holds.push(await client.lock(`${name}`, { ttlMs }));
  await sleep(ttlMs); // Only renewals carry a hold past this.
  expect(threads()).toBeLessThanOrEqual(before + 20);
  for (const hold of holds) await hold.unlock();

  await sidecar.untilNoLocks();
});
