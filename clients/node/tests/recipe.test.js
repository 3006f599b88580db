const { EventEmitter, once } = require("node:events");
const { createServer, get } = require("node:http");
const { text } = require("node:stream/consumers");
const { Client } = require("sidelock");
const { exportHandler } = require("../examples/export.js");
const { startSidecar } = require("./sidecar.js");

test("a caller who hangs up leaves the queue, or stops the work and frees the lock", async () => {
  const sidecar = await startSidecar();
  const client = new Client(sidecar.address);
  const builds = new EventEmitter();
  const build = jest.fn(
    (token, signal) =>
      new Promise((resolve, reject) => {
        signal.onabort = () => reject(signal.reason);
        builds.emit("start", () => resolve(`token ${token}`));
      }),
  );
  const server = createServer(exportHandler(client, build)).listen(0, "127.0.0.1");
  await once(server, "listening");
  const target = { host: "127.0.0.1", port: server.address().port, agent: false };
  const ask = () => get(target).on("error", () => {});

  try {
    const working = ask();
    await once(builds, "start");
    const waiting = ask();
    await sidecar.untilWaiters(1);
    waiting.destroy();
    await sidecar.untilWaiters(0);
    working.destroy();
    await sidecar.untilNoLocks();

    const patient = once(ask(), "response");
    const [finish] = await once(builds, "start");
    finish();
    expect(await text((await patient)[0])).toMatch(/^token \d+$/);
    expect(build).toHaveBeenCalledTimes(2);
  } finally {
    server.close();
    client.close();
    sidecar.stop();
  }
}, 60_000);
