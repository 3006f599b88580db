const { AsyncLocalStorage } = require("node:async_hooks");
const { EventEmitter, getEventListeners, once } = require("node:events");
const { setTimeout: sleep } = require("node:timers/promises");
const { Client, LostError, UnavailableError, withOwner } = require("sidelock");
const { FakeSidecar } = require("sidelock/testing");
const { startSidecar } = require("./sidecar.js");

const HOUR_MS = 3_600_000;
const HOLDS = Number(process.env.HOLDS ?? 100);

const untilStopped = ({ signal }) => sleep(HOUR_MS, undefined, { signal });

/** Its `events` has "start" with each partition, and "failure" with each error. */
function join(client, count, work, options = {}) {
  const leaving = new AbortController();
  const worker = { events: new EventEmitter(), running: 0, errors: [], signal: leaving.signal };
  const watched = async (partition) => {
    worker.running++;
    worker.events.emit("start", partition);
    try {
      await work(partition);
    } finally {
      worker.running--;
    }
  };
  const onError = (...failure) => {
    worker.errors.push(failure);
    worker.events.emit("failure", ...failure);
  };
  const all = { ttlMs: HOUR_MS, signal: leaving.signal, onError, ...options };
  worker.ended = client.partitions("g", count, watched, all);
  worker.next = async (event) => (await once(worker.events, event))[0];
  worker.leave = () => {
    leaving.abort();
    return worker.ended;
  };
  return worker;
}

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

test("many partitions move and are freed, with no error and no listener left", async () => {
  const work = (partition) => untilStopped(partition).finally(partition.check);
  const first = join(client, HOLDS, work);
  while (first.running < HOLDS) await first.next("start");
  const second = join(client, HOLDS, work);
  while (second.running < HOLDS / 2) await second.next("start");

  await Promise.all([first.leave(), second.leave()]);

  expect([first.running, second.running, ...first.errors, ...second.errors]).toEqual([0, 0]);
  expect(getEventListeners(first.signal, "abort")).toEqual([]);
  await sidecar.untilNoLocks();
});

test("work has its caller's AsyncLocalStorage, but not its owner", async () => {
  const storage = new AsyncLocalStorage();
  await storage.run("earlier", () => client.withLock("connects", () => {}));
  const stores = [];
  const work = (partition) => {
    stores.push(storage.getStore());
    return untilStopped(partition);
  };
  const worker = storage.run("mine", () => withOwner("main", () => join(client, 2, work)));
  while (worker.running < 2) await worker.next("start");

  const owners = new Set();
  const onQueued = ({ holderOwner }) => Promise.reject(owners.add(holderOwner));
  await Promise.allSettled([0, 1].map((it) => client.lock(`g/partitions/${it}`, { onQueued })));

  expect([stores, owners.size]).toEqual([["mine", "mine"], 2]);
  await worker.leave();
});

test("work that fails is reported, aborted and started again, even if onError throws", async () => {
  const warnings = jest.spyOn(process, "emitWarning").mockImplementation(() => {});
  const failure = new Error("boom");
  const onError = jest.fn().mockRejectedValue(new Error("the logger is broken"));
  const work = jest.fn(untilStopped).mockRejectedValueOnce(failure);
  const worker = join(client, 1, work, { onError });

  const [first, second] = [await worker.next("start"), await worker.next("start")];

  expect([first.signal.aborted, second.signal.aborted]).toEqual([true, false]);
  expect(onError.mock.calls).toEqual([[failure, 0]]);
  expect(warnings.mock.calls[0][1].detail).toMatch(/the logger is broken/);
  warnings.mockRestore();
  await worker.leave();
});

test("a partition's signal shows a loss before the event loop has run", async () => {
  const worker = join(client, 1, untilStopped, { ttlMs: 2_000 });
  const { signal } = await worker.next("start");

  sidecar.signal("SIGSTOP");
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2_100);

  expect(signal.reason).toBeInstanceOf(LostError);
  sidecar.signal("SIGCONT");
  await worker.leave();
});

test("a worker never runs a partition beside its own earlier work", async () => {
  const fake = await FakeSidecar.start();
  const slow = new EventEmitter();
  const work = jest.fn(untilStopped).mockReturnValueOnce(once(slow, "end"));
  const worker = join(fake.client, 1, work);
  await worker.next("start");

  fake.lose("g/partitions/0");
  fake.lose("g/partitions/workers");

  while (!/has not stopped/.test(await worker.next("failure")));
  expect(work).toHaveBeenCalledTimes(1);
  slow.emit("end");
  await worker.next("start");
  await worker.leave();
  fake.close();
});

test("closing the client ends the call without an error", async () => {
  const worker = join(client, 1, untilStopped);
  await worker.next("start");

  client.close();

  await worker.ended;
  expect([worker.running, worker.errors]).toEqual([0, []]);
  await expect(client.partitions("g", 1, untilStopped)).rejects.toThrow(UnavailableError);
});

test("bad arguments are refused", async () => {
  for (const count of [1.5, "4", 2 ** 32, Number.NaN]) {
    await expect(client.partitions("g", count, untilStopped)).rejects.toThrow(/partitions/);
  }
  await expect(client.partitions("g", 1, untilStopped, { waitMs: 0 })).rejects.toThrow(/"waitMs"/);
  await expect(client.lock("a", { onError() {} })).rejects.toThrow(/"onError"/);
});
