const { spawn } = require("node:child_process");
const { once } = require("node:events");
const { mkdtempSync, rmSync } = require("node:fs");
const { get } = require("node:http");
const { tmpdir } = require("node:os");
const { join } = require("node:path");
const { json } = require("node:stream/consumers");
const { setTimeout: sleep } = require("node:timers/promises");

/** Starts the real binary, in memory. */
exports.startSidecar = async (...flags) => {
  if (!process.env.SIDELOCK) throw new Error("SIDELOCK is not set; run scripts/test node");
  const directory = mkdtempSync(join(tmpdir(), "sidelock"));
  const socketPath = join(directory, "socket");
  const address = `unix:${socketPath}`;
  const child = spawn(process.env.SIDELOCK, ["serve", "--dev", "--listen", address, ...flags]);
  await new Promise((resolve, reject) => {
    child.stderr.on("data", (text) => text.includes("listening") && resolve());
    child.on("exit", () => reject(new Error("the sidecar did not start")));
  });
  const locks = async () => {
    const [reply] = await once(get({ socketPath, path: "/v1/locks", agent: false }), "response");
    return (await json(reply)).locks ?? [];
  };
  const until = async (condition) => {
    for (const deadline = Date.now() + 20_000; !condition(await locks()); await sleep(10)) {
      if (Date.now() > deadline) throw new Error(`still: ${JSON.stringify(await locks())}`);
    }
  };
  return {
    address,
    directory,
    signal: (name) => child.kill(name),
    untilNoLocks: () => until((all) => all.length === 0),
    untilWaiters: (count) => until(([lock]) => (lock.waiters ?? 0) === count),
    stop() {
      child.kill("SIGKILL");
      rmSync(directory, { recursive: true });
    },
  };
};
