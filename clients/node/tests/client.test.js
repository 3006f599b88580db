const { AsyncLocalStorage } = require("node:async_hooks");
const { execFile } = require("node:child_process");
const { once } = require("node:events");
const { readdirSync } = require("node:fs");
const { join } = require("node:path");
const { setImmediate: nextTurn, setTimeout: sleep } = require("node:timers/promises");
const { promisify } = require("node:util");
const { Worker } = require("node:worker_threads");
const { buildSync } = require("esbuild");
const { BusyError, Client, withOwner } = require("sidelock");
const { startSidecar } = require("./sidecar.js");

// A hold with this ttl does not free itself during a test.
const LONG = { ttlMs: 3_600_000 };
const HOLDS = Number(process.env.HOLDS ?? 300);

const threads = () => readdirSync("/proc/self/task").length;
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

  test("keeps a hold past the sidecar's hang-up, for as long as it was renewed", async () => {
    const strict = await startSidecar("--app-timeout=2s");
    const own = new Client(strict.address);
    try {
      const hold = await own.lock("a", { ttlMs: 2_400 });

      block(2_700);

      await expect(own.lock("a", { waitMs: 2_000 })).rejects.toThrow(BusyError);
      await hold.unlock();
    } finally {
      own.close();
      strict.stop();
    }
  });

  test("costs one thread, however many holds are checked", async () => {
    const names = Array.from({ length: 50 }, (_, name) => `${name}`);
    const holds = await Promise.all(names.map((name) => client.lock(name, { ttlMs: 1_000 })));
    const before = threads();

    block(1_200);

    for (const hold of holds) hold.check();
    expect(threads()).toBeLessThan(before + 10);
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
  await expect(client.leader(undefined)).rejects.toThrow(/name/);
  await expect(client.campaign("e", { ttlMs: 1_000 })).rejects.toThrow(/value/);
  expect(() => client.observe("e", AbortSignal.abort())).toThrow(/signal/);
  await client.withLock("a", async (hold) => {
    await expect(hold.extend(5_000)).rejects.toThrow(/ttlMs/);
    await expect(hold.extend({ ttl: 5_000 })).rejects.toThrow(/ttlMs/);
  });
});

test.each([
  [5_000, /options must be an object/],
  [null, /options must be an object/],
  [AbortSignal.abort(), /options must be an object/],
  [Object.create({ wait: 0 }), /unknown option "wait"/],
  [{ waitMs: null }, /waitMs/],
  [{ ttlMs: 1e300 }, /ttlMs/],
  [{ signal: new AbortController() }, /signal/],
  [{ unfair: "false" }, /unfair/],
  [{ mode: "semaphore", limit: 1.5 }, /limit/],
  [{ extraNames: [7] }, /extraNames/],
  [{ reentryKey: {} }, /reentryKey/],
])("the options %p are a TypeError", async (options, message) => {
  const refusal = { name: "TypeError", message: expect.stringMatching(message) };

  await expect(client.lock("a", options)).rejects.toMatchObject(refusal);
});

test("calls share an owner only inside withOwner", async () => {
  const owner = async () => {
    const hold = await client.lock("a");
    const onQueued = (queued) => Promise.reject(queued);
    const queued = await client.lock("a", { onQueued }).catch((reason) => reason);
    await hold.unlock();
    return queued.holderOwner;
  };

  expect(await owner()).not.toBe(await owner());
  const later = withOwner("order 7", () => nextTurn().then(owner));
  expect(await later).toBe(`pid ${process.pid}/order 7`);
});

test("onQueued runs in the async context of its own call", async () => {
  const request = new AsyncLocalStorage();
  await request.run("first", () => client.lock("a"));
  const onQueued = () => Promise.reject(request.getStore());

  await expect(request.run("second", () => client.lock("a", { onQueued }))).rejects.toBe("second");
});

test("a process stays while it waits, holds or observes, and no longer", async () => {
  const program = `
    const client = new (require("sidelock").Client)();
    (async () => {
      await client.lock("taken", { waitMs: 200 }).catch((error) => console.log(error.name));
      const { signal } = await client.lock("a", { maxHoldMs: 300 });
      await require("node:events").once(signal, "abort");
      console.log(signal.reason.name);
      const states = client.observe("e", { signal: AbortSignal.timeout(200) });
      for await (const _ of states);
      await client.withLock("b", () => {});
      console.log("done");
      setTimeout(() => console.log("something still runs"), 2000).unref();
    })();`;
  await client.lock("taken");

  const options = { cwd: __dirname, env: { SIDELOCK_ADDR: sidecar.address } };
  const { stdout } = await promisify(execFile)(process.execPath, ["--eval", program], options);

  expect(stdout).toBe("BusyError\nLostError\ndone\n");
});

test("an observer of a frozen sidecar is unsure until that thaws", async () => {
  const impatient = new Client(sidecar.address, { patienceMs: 500 });
  const states = impatient.observe("e");
  const next = async () => (await states.next()).value.state;
  expect(await next()).toBe("vacant");

  sidecar.signal("SIGSTOP");
  expect(await next()).toBe("unsure");
  sidecar.signal("SIGCONT");

  expect(await next()).toBe("vacant");
  impatient.close();
});

test("new calls are refused while a frozen sidecar has 64 MiB to read", async () => {
  await client.withLock("a", () => {});
  sidecar.signal("SIGSTOP");
  const note = "n".repeat(1 << 20);

  const calls = Array.from({ length: 70 }, () => client.lock("a", { note }));

  await expect(Promise.race(calls)).rejects.toThrow(/64 MiB/);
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
  const ttlMs = Math.max(2_000, HOLDS * 3);
  const before = threads();
  const holds = [];

  for (let name = 0; name < HOLDS; name++) holds.push(await client.lock(`${name}`, { ttlMs }));
  await sleep(ttlMs); // Only renewals carry a hold past this.
  expect(threads()).toBeLessThanOrEqual(before + 20);
  for (const hold of holds) await hold.unlock();

  await sidecar.untilNoLocks();
});
