const { once } = require("node:events");
const { BusyError } = require("sidelock");
const { FakeSidecar } = require("sidelock/testing");

// The code under test.
const sendReport = (locks, send) => locks.withLock("report", { waitMs: 0 }, send);

let fake;
beforeEach(async () => {
  fake = await FakeSidecar.start();
});
afterEach(() => fake.close());

test("a busy report is not sent", async () => {
  const send = jest.fn();
  fake.busy("report");

  await expect(sendReport(fake.client, send)).rejects.toThrow(BusyError);

  expect(send).not.toHaveBeenCalled();
});

test("a loss stops the report", async () => {
  const report = sendReport(fake.client, async ({ signal }) => {
    fake.lose("report", "key_removed");
    await once(signal, "abort");
  });

  await expect(report).rejects.toMatchObject({ name: "LostError", cause: "key_removed" });
});
