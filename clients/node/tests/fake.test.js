const { execFile } = require("node:child_process");
const { once } = require("node:events");
const { promisify } = require("node:util");
const { BusyError, Client, LostError, UnavailableError } = require("sidelock");
const { FakeSidecar } = require("sidelock/testing");
const { startSidecar } = require("./sidecar.js");

let fake;
beforeEach(async () => {
  fake = await FakeSidecar.start();
});
afterEach(() => fake.close());

test("a waiter is granted once the name is free", async () => {
  fake.busy("a");
  expect(fake.isHeld("a")).toBe(false);
  await expect(fake.client.lock("a", { waitMs: 20 })).rejects.toThrow(BusyError);

  const hold = await fake.client.lock("a", { onQueued: () => fake.free("a") });
  await hold.extend({ ttlMs: 1_000 });

  expect(fake.isHeld("a")).toBe(true);
  expect(await fake.client.check("a", hold.fencingToken)).toBe(true);
  expect(hold.fencingToken).toBeGreaterThan(2 ** 50);
  await hold.unlock();
  expect(fake.isHeld("a")).toBe(false);
});

test.each([{ mode: "shared" }, { mode: "semaphore", limit: 2 }, { reentryKey: "k" }])(
  "%j admits what a sidecar does",
  async (options) => {
    await fake.client.lock("a", { ...options, waitMs: 0 });
    await fake.client.lock("a", { ...options, waitMs: 0 });

    const third = { mode: "semaphore", limit: 2, extraNames: ["a"], waitMs: 0 };
    await expect(fake.client.lock("b", third)).rejects.toThrow(BusyError);
  },
);

test("an election is observed until the fake is unavailable", async () => {
  const lead = await fake.client.campaign("e", "one");
  await lead.proclaim("two");
  const states = fake.client.observe("e");
  expect(`${Buffer.from((await states.next()).value.leader.value)}`).toBe("two");

  fake.unavailable();

  expect((await states.next()).value.state).toBe("unsure");
  await expect(fake.client.lock("a")).rejects.toThrow(UnavailableError);
  fake.unavailable(false);
  await lead.resign();
});

test("a refusal has the sidecar's words", async () => {
  const sidecar = await startSidecar();
  const real = new Client(sidecar.address);
  const refusals = async (client) => {
    await client.lock("held", { reentryKey: "k" });
    const [unfair, lead] = [await client.lock("u", { unfair: true }), await client.campaign("e")];
    const calls = [
      client.lock("a", { ttlMs: 10 }),
      client.lock("a", { minHoldMs: -1 }),
      client.lock("a", { limit: 2 }),
      client.lock("a", { mode: "semaphore" }),
      client.lock("a", { extraNames: ["b", "b"] }),
      client.lock("a", { extraNames: ["\u0085"] }),
      client.lock("a", { unfair: true, guard: true }),
      client.lock("held", { reentryKey: "k", mode: "shared" }),
      client.lock("held", { reentryKey: "k", lockDelayMs: 1 }),
      unfair.extend({ minHoldMs: 1_000 }),
      lead.extend({ ttlMs: 1_000 }),
      lead.proclaim("v".repeat(4_097)),
      client.check("a", 0),
    ];
    return Promise.all(calls.map((call) => call.then(() => "accepted", String)));
  };

  try {
    const expected = await refusals(real);
    expect(expected).not.toContain("accepted");
    expect(await refusals(fake.client)).toEqual(expected);
  } finally {
    real.close();
    sidecar.stop();
  }
}, 60_000);

test("a recalled hold is logged, and keeps its name until the unlock", async () => {
  const warn = jest.spyOn(process, "emitWarning").mockImplementation(() => {});
  const hold = await fake.client.lock("a");

  fake.lose("a", "recalled");

  await expect(fake.client.lock("a", { waitMs: 0 })).rejects.toThrow(BusyError);
  await expect(hold.unlock()).rejects.toMatchObject({ cause: "recalled" });
  expect(warn).toHaveBeenCalledWith(expect.stringContaining('has recalled "a"'));
  warn.mockRestore();
  await fake.client.lock("a", { waitMs: 0 });
});

test("a test's fake timers stop neither the fake nor its client", async () => {
  jest.useFakeTimers();
  try {
    const hold = await fake.client.lock("a");
    jest.advanceTimersByTime(48 * 3_600_000);

    await expect(fake.client.lock("a", { waitMs: 20 })).rejects.toThrow(BusyError);
    await hold.unlock();
  } finally {
    jest.useRealTimers();
  }
});

test("another process reaches it, and leaves a hold that runs out by its ttl", async () => {
  const program = `
    const client = new (require("sidelock").Client)();
    client.leader("").catch(async (error) => {
      await client.lock("a", { ttlMs: 600000 });
      console.log(error.message);
      process.exit();
    });`;
  const options = { cwd: __dirname, env: { SIDELOCK_ADDR: fake.address } };
  const { stdout } = await promisify(execFile)(process.execPath, ["--eval", program], options);
  expect(stdout).toBe("`name` must not be empty\n");
  expect(fake.isHeld("a")).toBe(true);

  const clock = setInterval(() => fake.advance(600_000), 10);
  await fake.client.lock("a").finally(() => clearInterval(clock));
}, 60_000);

test("closing it ends the holds of every client", async () => {
  const own = new Client(fake.address);
  const { signal } = await own.lock("a");

  fake.close();

  await once(signal, "abort");
  expect(signal.reason.cause).toBe("ended");
});

test("a test can make a loss of its own", () => {
  expect(new LostError("gone", { cause: "max_hold" }).cause).toBe("max_hold");
  expect(new LostError("gone").cause).toBe("ended");
});
