const { BusyError, LostError, UnavailableError } = require("sidelock");
const { FakeSidecar } = require("sidelock/testing");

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

test("a test can make a loss of its own", () => {
  expect(new LostError("gone", { cause: "max_hold" }).cause).toBe("max_hold");
  expect(new LostError("gone").cause).toBe("ended");
});
