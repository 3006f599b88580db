const { Client, LostError } = require("sidelock");
const { FakeSidecar } = require("sidelock/testing");
const { startSidecar } = require("./sidecar.js");

const HOUR_MS = 3_600_000;

jest.setTimeout(60_000);
let sidecar;
let client;
beforeAll(async () => {
  sidecar = await startSidecar();
  client = new Client(sidecar.address);
});
afterAll(() => {
  client.close();
  sidecar.stop();
});

test.each([
  ["text", "é", [0xc3, 0xa9]],
  ["bytes", Uint8Array.of(0, 255), [0, 255]],
  ["nothing", undefined, []],
])("work may return %s", async (name, value, bytes) => {
  const work = jest.fn(async () => value);
  const result = Buffer.from(bytes);

  expect(await client.once(name, HOUR_MS, work)).toEqual({ ran: true, result });
  expect(await client.once(name, HOUR_MS, work)).toEqual({ ran: false, result });
  expect(work).toHaveBeenCalledTimes(1);
});

test("work that returns anything else is an error, but does not run again", async () => {
  const send = jest.fn(async () => ({ status: 200 }));

  await expect(client.once("mail", HOUR_MS, send)).rejects.toThrow(/recorded as done/);

  expect((await client.once("mail", HOUR_MS, send)).ran).toBe(false);
});

test("a generator has not run, so it is not recorded", async () => {
  await expect(client.once("lazy", HOUR_MS, function* () {})).rejects.toThrow(/generator/);

  expect((await client.once("lazy", HOUR_MS, () => {})).ran).toBe(true);
});

test("work that unlocks its hold is not recorded", async () => {
  await expect(client.once("early", HOUR_MS, (hold) => hold.unlock())).rejects.toThrow(LostError);

  expect((await client.once("early", HOUR_MS, () => {})).ran).toBe(true);
});

test("an abort ends the call during an outage", async () => {
  const fake = await FakeSidecar.start();
  const caller = new AbortController();
  fake.unavailable();

  const call = fake.client.once("job", HOUR_MS, () => {}, { signal: caller.signal });
  caller.abort("gone");

  await expect(call.finally(() => fake.close())).rejects.toBe("gone");
});

test("bad arguments are refused before the work", async () => {
  const work = jest.fn();

  await expect(client.once("job", work)).rejects.toThrow(/keepMs/);
  await expect(client.once("job", HOUR_MS, {}, work)).rejects.toThrow(/function/);
  await expect(client.once("job", HOUR_MS, work, { mode: "shared" })).rejects.toThrow(/"mode"/);
  expect(work).not.toHaveBeenCalled();
});
