// The timeline of history files, which real sidecars wrote.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { describe, test } from "node:test";
import { gzipSync } from "node:zlib";
import { browser, etcd } from "./scene.js";
import { eventually, open, Stage } from "./stage.js";

const DAY = 24 * 60 * 60 * 1000;

/** A test with sidecars `a` and `b` that keep history, and `view` to open logs with no sidecar. */
function afterwards(name, play) {
  test(name, async (context) => {
    const stage = new Stage();
    context.after(() => stage.close());
    const flags = ["--history", "--allow-release", "--drain-timeout=0s"];
    const [a, b] = await Promise.all(
      ["pod-a", "pod-b"].map((id) => stage.sidecar(etcd, id, ...flags)),
    );
    let page;
    const view = async (...logs) => {
      const files = logs.map((_, index) => `${stage.directory}/${index}.log`);
      for (const [index, file] of files.entries()) writeFileSync(file, logs[index]);
      const { url } = await stage.ui(`unix:${stage.directory}/none.sock`, ...files);
      page = await open(stage, browser, `${url}/timeline`);
      await page.shows(".freshness", "From files");
      return page;
    };
    await play({ a, b, view });
    assert.deepEqual(page.faults, []);
  });
}

/** Stops the sidecars, and gives their logs. */
async function logsOf(...sidecars) {
  await Promise.all(sidecars.map((it) => it.stop("SIGTERM")));
  return sidecars.map(({ output }) => output);
}

/** The log as it would be if the sidecar's clock had been `millis` ahead. */
function shifted(log, millis) {
  return log
    .replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, (it) => new Date(Date.parse(it) + millis).toISOString())
    .replace(/(?<="boot":)\d+/g, (boot) => Number(boot) + millis);
}

async function ask(page, time) {
  await page.getByLabel("Go to a time").fill(new Date(time).toISOString());
  await page.keyboard.press("Enter");
}

describe("sidelock ui with logs", { concurrency: 4 }, () => {
  afterwards("draws them, and says what is missing", async ({ a, b, view }) => {
    const first = await a.as("ann").lock("orders", { note: "refund" });
    const { granted } = await b.as("bob").queue("orders");
    await first.unlock();
    await (await granted).unlock();
    for (const owner of ["cut", "dee"]) await (await a.as(owner).lock("stock")).unlock();
    await b.as("eve").lock("orders");
    await b.says(/"owner":"eve"/);
    await Promise.all([a.stop("SIGTERM"), b.stop("SIGKILL")]);
    const lines = a.output.split("\n").filter((line) => !line.includes('"cut"'));
    const docker = b.output.split("\n").map((log) => JSON.stringify({ log }));

    const page = await view(lines.join("\n"), gzipSync(docker.join("\n")), "no records here");

    assert.deepEqual(await page.rows("Lock", "Owner", "Outcome", "Note"), [
      "orders | eve on pod-b | no end recorded | ",
      "stock | dee on pod-a | unlocked | ",
      "orders | bob on pod-b | unlocked | ",
      "orders | ann on pod-a | unlocked | refund",
    ]);
    assert.match((await page.rows("Until", "Held"))[0], / or later \| ≥/);
    await page.shows(".verdict", /2\.log" has no history records.*pod-a: \d+ records? \w+ missing/);
    await ask(page, Date.now() + DAY);
    await page.shows("h1", /orders may still have been held by eve on pod-b$/);
  });

  afterwards("puts a loss first, finds it, and opens it from its bar", async ({ a, b, view }) => {
    await a.as("sleeper").lock("quiet", { maxHold: "0.1s" });
    await a.says(/"ended":"max_hold"/);
    await (await b.as("next").lock("quiet")).unlock();
    for (let turn = 0; turn < 32; turn++)
      await (await b.as("bob").lock(`busy/${turn % 16}`)).unlock();
    const page = await view(...(await logsOf(a, b)));
    await page.getByRole("link", { name: "1h" }).click();
    await page.shows("h1", /^34 holds in 1h/);

    await page.shows(".labels > :nth-child(2)", "quiet");
    await page.shows(".verdict p:first-of-type", "1 hold was lost.");
    assert.equal((await page.rows("Owner"))[0], "sleeper on pod-a");
    await page.locator(".lane .lost rect").click({ position: { x: 1, y: 8 } });
    await page.shows("h1", /^sleeper on pod-a held quiet from .*: max_hold$/);
    await page.goBack();
    await page.getByRole("searchbox").fill("max_hold");
    await eventually(() => page.rows("Lock", "Outcome"), ["quiet | max_hold"]);
    await page.locator("tbody [data-follow]").press("Enter");
    await page.shows("h1", /^sleeper on pod-a held quiet/);
  });

  afterwards("does not end the work of a holder whose lock was taken", async ({ a, b, view }) => {
    const { token } = await a.as("ann").lock("orders");
    await b.as("operator").call("release", { name: "orders", fencingToken: token });
    await a.says(/"ended":"key_removed"/);
    await (await b.as("bob").lock("orders")).unlock();
    const page = await view(...(await logsOf(a, b)));

    await ask(page, Date.now() + 60_000);

    await page.shows("h1", /orders may still have been held by ann on pod-a$/);
    assert.match((await page.rows("Then", "Until")).join(), /^may have held \| .* as late as /);
  });

  afterwards("tells of an earlier day, and of clocks that differ", async ({ a, b, view }) => {
    const first = await a.as("ann").lock("orders");
    const { granted } = await b.as("bob").queue("orders");
    const during = Date.now() - 3 * DAY;
    await first.unlock();
    await (await granted).unlock();
    const [ofA, ofB] = await logsOf(a, b);
    const page = await view(shifted(ofA, -3 * DAY), shifted(ofB, -3 * DAY - 90_000));

    await page.shows(".verdict", /the clock of pod-a is at least 1m\d\ds ahead of that of pod-b/);
    await page.locator("tbody").getByRole("link", { name: "orders" }).first().click();
    await page.shows("h1", /^2 holds of orders/);
    await page.shows(".freshness", "From files");
    await ask(page, during);
    await page.shows("h1", /orders was held by ann on pod-a$/);
    await ask(page, during - DAY);
    await page.shows("h1", /it is unknown who held orders$/);
    await page.shows(".verdict", /Before \d{4}-\d\d-\d\d [\d:]+, the logs have no record/);
  });
});
