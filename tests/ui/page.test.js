// Each view, on locks that real callers take through two sidecars.

import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer, get } from "node:http";
import { after, before, describe, test } from "node:test";
import axe from "axe-core";
import { eventually, launchBrowser, open, Stage } from "./stage.js";

/** Run with LOCKS=100000 for the full size. */
const LOCKS = Number(process.env.LOCKS ?? 2000);
const HISTORY = ["--history", "--log-format", "json"];

const shared = new Stage();
let etcd;
let browser;

before(async () => {
  const launched = launchBrowser().then((it) => {
    shared.atEnd(() => it.close());
    return it;
  });
  [etcd, browser] = await Promise.all([shared.etcd(), launched]);
});
after(() => shared.close());

/** A test with sidecars `a` and `b`, and `visit` to open their page. */
function scene(name, play) {
  test(name, async (context) => {
    const stage = new Stage();
    context.after(() => stage.close());
    const [a, b] = await Promise.all(
      ["pod-a", "pod-b"].map((id) => stage.sidecar(etcd, id, "--allow-release", ...HISTORY)),
    );
    const ui = await stage.ui(a.address);
    const tabs = [];
    const visit = async (path, { url } = ui) => {
      tabs.push(await open(stage, browser, url + path));
      return tabs.at(-1);
    };
    await play({ stage, a, b, ui, visit });
    assert.deepEqual(
      tabs.flatMap((tab) => tab.faults),
      [],
    );
  });
}

describe("sidelock ui", { concurrency: 4 }, () => {
  scene("says when its data is stale, whatever broke, and recovers", async ({ stage, visit }) => {
    const ownEtcd = await stage.etcd();
    const sidecar = await stage.sidecar(ownEtcd, "pod-c");
    await sidecar.as("ann").lock("orders");
    const stock = await sidecar.as("bob").lock("stock");
    const toSidecar = await stage.forward(sidecar.address);
    const toPage = await stage.forward((await stage.ui(toSidecar.address)).url);
    const page = await visit("/", { url: `http://${toPage.address}` });
    await page.shows(".freshness", "Live");
    const unlockUnseen = () => stock.unlock().then(toSidecar.restore);

    for (const [fail, mend, cause] of [
      [toPage.drop, toPage.restore, /sidelock ui does not answer/],
      [toSidecar.drop, unlockUnseen, /sidecar/],
      [() => ownEtcd.signal("SIGSTOP"), () => ownEtcd.signal("SIGCONT"), /etcd/],
    ]) {
      fail();
      await page.shows(".freshness", /^Stale: \d+s old/);
      await page.shows("[role=alert]", cause);
      assert((await page.rows("Lock")).includes("orders"));
      await mend();
      await page.shows(".freshness", "Live");
    }

    await page.getByRole("link", { name: "Timeline" }).click();
    await page.shows(".verdict", /had no contact/);
    assert.deepEqual(await page.rows("Lock", "Outcome"), [
      "stock | no end recorded",
      "orders | holding",
    ]);
  });

  scene(`shows ${LOCKS} locks, and costs no holder its lock`, async ({ a, b, stage, visit }) => {
    const name = (index) => `item/${String(index).padStart(6, "0")}`;
    let next = 0;
    const fill = async (caller) => {
      while (next < LOCKS) {
        const [first, ...extraNames] = Array.from({ length: 10 }, () => name(next++));
        await caller.lock(first, { extraNames, ttl: "1h" });
      }
    };
    await Promise.all(Array.from({ length: 32 }, () => fill(b.as("filler"))));
    // On the sidecar that feeds the page. `run` exits if its lock is so much as in danger.
    const work = ["sh", "-c", "echo working; exec sleep 3600"];
    const holder = stage.sidelock("run", "--addr", a.address, "--ttl", "5s", "held", "--", ...work);
    await holder.says(/working/);
    await b.as("bob").queue(name(LOCKS - 1));
    const total = (LOCKS + 1).toLocaleString("en-US");

    const late = await stage.ui(a.address);
    const page = await visit("/", late);
    await page.shows("h1", `1 caller waits for 1 of ${total} locks`);
    await page.shows("tbody tr:first-child a", name(LOCKS - 1));
    await page.goto(`${late.url}/?sort=name&page=2`);
    await page.shows(".pager .quiet", `101–200 of ${total}`);
    assert.equal((await page.rows("Lock"))[0], name(99));
    await page.getByRole("searchbox").fill(name(1234));
    await eventually(() => page.rows("Lock"), [name(1234)]);
    await page.getByRole("link", { name: "Timeline" }).click();
    await page.shows(".labels > :nth-child(2)", name(LOCKS - 1));
    await page.getByRole("link", { name: "Deadlocks" }).click();
    await page.shows("h1", "No deadlock");

    assert.equal(await holder.stop("SIGTERM"), 128 + 15);
    assert.equal(holder.output, "working\n");
  });

  scene("lists locks as they change, and searches and sorts them", async ({ a, b, visit }) => {
    const page = await visit("/");
    await page.shows("h1", "No lock is held");

    const orders = await a.as("ann").lock("orders");
    await b.as("bob").lock("backup", { note: "Nightly copy" });
    await b.as("bob").lock("config", { mode: "shared" });
    await a.as("cy").lock("config", { mode: "shared" });
    await b.as("dee").queue("orders");
    await eventually(
      async () => (await page.rows("Lock", "Holder", "Waiting")).sort(),
      [
        "backup | bob on pod-b | ",
        "config | 2 holders bob on pod-b | ",
        "orders | ann on pod-a | 1",
      ],
    );
    await page.shows("h1", "1 caller waits for 1 of 3 locks");
    await page.shows("tbody tr:first-child a", "orders");

    await page.getByRole("link", { name: "Lock", exact: true }).click();
    await eventually(() => page.rows("Lock"), ["backup", "config", "orders"]);
    await page
      .getByRole("link", { name: /^Lock\b/ })
      .last()
      .click();
    await eventually(() => page.rows("Lock"), ["orders", "config", "backup"]);
    for (const [typed, found] of [
      ["NIGHTLY", ["backup"]],
      [orders.token, ["orders"]],
      ["bob", ["config", "backup"]],
      ["dee pod-b", ["orders"]],
    ]) {
      await page.getByRole("searchbox").fill(typed);
      await eventually(() => page.rows("Lock"), found);
    }

    await orders.unlock();
    await page.reload();
    await eventually(() => page.rows("Lock", "Holder"), ["orders | dee on pod-b"]);
  });

  scene("shows a queue, with a command that frees it", async ({ a, b, stage, visit }) => {
    const name = "-it's a/b?c=$d";
    const ann = await a.as("ann").lock(name, { note: "refund" });
    await b.as("bob").queue(name);
    await a.as("cy").queue(name, { mode: "shared" });
    const page = await visit(`/lock?${new URLSearchParams({ name })}`);
    await eventually(
      () => page.rows("State", "Owner", "Mode", "Note"),
      [
        "holding | ann on pod-a | exclusive | refund",
        "waiting | bob on pod-b | exclusive | ",
        "waiting | cy on pod-a | shared | ",
      ],
    );
    await page.shows("tbody tr:nth-child(2) td:nth-child(4)", /^\d[\d.]*s$/);

    const command = await page.text(".command");
    const script = `sidelock() { "$SIDELOCK" "$@"; }; ${command}`;
    const shell = stage.start("sh", ["-c", script], { env: { SIDELOCK_ADDR: a.address } });
    await page.shows("tbody tr:first-child .state", "recalled");
    await ann.unlock();
    assert.equal(await shell.exit, 0, shell.output);

    await page.shows("h1", /is held by bob on pod-b/);
    const [bob, cy] = await page.rows("Held", "Waited");
    assert.match(bob, /^\d\S+ \| \d\S+$/);
    assert.match(cy, /^ \| \d\S+$/);
  });

  scene("offers force only for a holder who cannot be asked", async ({ a, stage, visit }) => {
    await stage.sidelock("elect", "boss", "--addr", a.address).says(/^\d+\n/);
    const page = await visit("/lock?name=boss");
    await page.shows(".command", /^sidelock release boss --token \d+ --force$/);
  });

  scene("tells a lingering lock, and limits that disagree", async ({ a, b, visit }) => {
    await (await a.as("cron").lock("report", { minHold: "1h" })).unlock();
    await a.as("old").lock("pool", { mode: "semaphore", limit: 3 });
    await b.as("new").queue("pool", { mode: "semaphore", limit: 5 });

    const page = await visit("/lock?name=report");
    await page.shows("h1", /^report lingers until \d{4}-/);
    await page.locator(".lane .linger").waitFor();
    await page.goto(page.url().replace("report", "pool"));
    await page.shows(".verdict", /disagree on the semaphore's limit/);
  });

  scene("draws holds that were over between two refreshes", async ({ a, b, visit }) => {
    const page = await visit("/timeline");
    await page.shows(".freshness", "Live");
    const first = await a.as("ann").lock("orders");
    const { granted } = await b.as("bob").queue("orders");
    const impatient = b.as("cy");
    await impatient.queue("orders");
    await page.getByRole("img", { name: "orders: 1 hold, 2 waits" }).waitFor();
    const whileAnnHeld = new Date().toISOString();
    impatient.hangUp();
    await page.shows("tbody tr:first-child", /gave up/);
    await first.unlock();
    await (await granted).unlock();
    for (let turn = 0; turn < 5; turn++) await (await b.as("dee").lock("stock")).unlock();

    await page.shows("h1", /^7 holds in/);
    await page.locator(".labels").getByText("orders").click();
    for (const lane of [
      "ann on pod-a: 1 hold, 0 waits",
      "bob on pod-b: 1 hold, 1 wait",
      "cy on pod-b: 0 holds, 1 wait",
    ]) {
      await page.getByRole("img", { name: lane }).waitFor();
    }

    await page.getByLabel("Go to a time").fill(whileAnnHeld);
    await page.keyboard.press("Enter");
    await page.shows("h1", /orders was held by ann on pod-a$/);
    await page.shows(".verdict p", /^2 callers were waiting/);
    await page.getByLabel("Go to a time").fill("teatime");
    await page.keyboard.press("Enter");
    await page.shows("[role=alert]", /teatime/);
    await page.getByLabel("Go to a time").fill("1h ago");
    await page.keyboard.press("Enter");
    await page.shows(".verdict", /no hold of orders is known.*not watching/);
  });

  scene("draws history files, and where records are missing", async ({ a, b, stage, visit }) => {
    const first = await a.as("ann").lock("orders", { note: "refund" });
    const { granted } = await b.as("bob").queue("orders");
    await first.unlock();
    await (await granted).unlock();
    for (const owner of ["cut", "dee"]) await (await a.as(owner).lock("stock")).unlock();
    await b.as("eve").lock("orders");
    await b.says(/"owner":"eve"/);
    await Promise.all([a.stop("SIGTERM"), b.stop("SIGKILL")]);
    const files = [a, b].map(({ output }, index) => {
      const file = `${stage.directory}/${index}.log`;
      const lines = output.split("\n").filter((line) => !line.includes('"cut"'));
      writeFileSync(file, lines.map((line) => `[pod/web-${index}/sidelock] ${line}\n`).join(""));
      return file;
    });

    const page = await visit("/timeline", await stage.ui(a.address, ...files));

    await eventually(
      () => page.rows("Lock", "Owner", "Outcome", "Note"),
      [
        "orders | eve on pod-b | no end recorded | ",
        "stock | dee on pod-a | unlocked | ",
        "orders | bob on pod-b | unlocked | ",
        "orders | ann on pod-a | unlocked | refund",
      ],
    );
    await page.shows(".freshness", "From files");
    await page.shows(".verdict", /pod-a.*missing/);
    await page.locator(".lane .lost rect").click();
    await page.shows("h1", /orders was held by eve on pod-b$/);
  });

  scene("draws a deadlock, and points to it from every view", async ({ a, b, visit }) => {
    const stock = await b.as("bob").lock("stock");
    await a.as("ann").lock("orders");
    await a.as("cy").lock("users");
    // As in nested runs. The demo has a cycle without children.
    const cy = a.as("cy > job");
    await a.as("ann > job").queue("stock");
    await b.as("bob > job").queue("users");
    await cy.queue("orders");
    const page = await visit("/doctor");

    await page.getByRole("link", { name: "See the cycle" }).click();

    await page.shows("h1", /^3 owners are deadlocked on /);
    const boxes = async (kind) => (await page.text(`.graph .${kind} .first`)).split("\n").sort();
    assert.deepEqual(await boxes("owner"), ["ann > job", "bob > job", "cy > job"]);
    assert.deepEqual(await boxes("lock"), ["orders", "stock", "users"]);
    const step = `ann > job on pod-a has waited \\S+ for stock, held by bob on pod-b .token.${stock.token}`;
    await page.shows(".cycle li", new RegExp(step));
    cy.hangUp();
    await page.shows("h1", "No deadlock");
  });

  scene("shows what doctor finds, and how to fix it", async ({ a, stage, visit }) => {
    const doctor = stage.sidelock("doctor", "--json", "--addr", a.address);
    await doctor.exit;
    const subjects = JSON.parse(doctor.output).findings.map(({ subject }) => subject);
    const page = await visit("/doctor");
    await eventually(async () => (await page.rows("Check")).sort(), subjects.sort());

    await a.stop();
    const orphan = await visit("/doctor", await stage.ui(a.address));
    await orphan.shows("h1", "1 check fails");
    await orphan.shows(".fix", /sidelock serve/);
    await orphan.getByRole("link", { name: "Locks", exact: true }).click();
    await orphan.shows(".freshness", "No data");
  });

  scene("keeps names, owners and notes as text", async ({ a, b, visit }) => {
    const markup = `<img src=x onerror="alert(1)"></td><i>&amp;`;
    const [ann, bob] = [a.as(markup), b.as("bob")];
    await ann.lock(markup, { note: `${markup}\u202e` });
    await bob.lock("stock");
    await ann.queue("stock");
    await bob.queue(markup);
    const page = await visit("/");
    await eventually(async () => (await page.rows("Note")).includes(`${markup}\\u{202e}`), true);

    const { origin } = new URL(page.url());
    const query = new URLSearchParams({ name: markup });
    for (const path of ["/", `/lock?${query}`, `/timeline?${query}`, "/deadlocks"]) {
      await page.goto(origin + path);
      await eventually(async () => (await page.text("main")).includes(markup), true);
      assert.equal(await page.locator("main img, i").count(), 0, path);
    }
  });

  scene("gives other sites nothing, and takes no writes", async ({ a, stage, ui }) => {
    await a.as("ann").lock("payroll");
    const link = `<a href="${ui.url}/lock?name=payroll">link</a>`;
    const site = await stage.listen(
      createServer((_, response) => response.setHeader("content-type", "text/html").end(link)),
    );
    const page = await open(stage, browser, `http://${site}`);
    const outcomes = await page.evaluate(async (url) => {
      const read = (path, mode) =>
        fetch(url + path, { mode }).then(
          () => "answered",
          () => "refused",
        );
      const frame = Object.assign(document.createElement("iframe"), { src: url });
      await new Promise((onload) => document.body.append(Object.assign(frame, { onload })));
      return Promise.all([read("/api/locks", "cors"), read("/api/locks", "no-cors")]);
    }, ui.url);
    assert.deepEqual(outcomes, ["refused", "refused"]);
    assert.match(page.frames()[1].url(), /^chrome-error:/);
    await page.getByText("link").click();
    await page.shows("h1", /^payroll is held by ann/);

    const status = async (options) => {
      const [response] = await once(get(`${ui.url}/api/locks`, options), "response");
      return response.resume().statusCode;
    };
    assert.equal(await status({ headers: { host: "localhost:8080" } }), 200);
    assert.equal(await status({ headers: { host: "rebound.example" } }), 403);
    assert.equal(await status({ headers: { "sec-fetch-site": "same-site" } }), 403);
    assert.equal(await status({ method: "POST" }), 405);
  });

  scene("works by keyboard alone", async ({ a, visit }) => {
    for (const name of ["job/1", "job/2", "other"]) await a.as("ann").lock(name);
    const page = await visit("/?sort=name");
    await page.shows("h1", "Nobody is waiting");
    const focused = () => page.text(":focus");

    await page.keyboard.type("/job");
    await eventually(() => page.rows("Lock"), ["job/1", "job/2"]);
    await page.keyboard.press("Enter");
    await page.keyboard.press("j");
    assert.equal(await focused(), "job/2");
    await a.as("ann").lock("job/0");
    await eventually(() => page.rows("Lock"), ["job/0", "job/1", "job/2"]);
    assert.equal(await focused(), "job/2");
    await page.keyboard.press("Enter");
    await page.shows("h1", /^job\/2 is held by ann/);
    await page.keyboard.press("t");
    await page.shows("h1", /^1 hold of job\/2 in 1m/);
    await page.keyboard.press("+");
    await page.shows("h1", / in 20s/);
    await page.keyboard.press("3");
    await page.shows("h1", "No deadlock");
    await page.keyboard.press("p");
    await page.shows(".freshness", /^Paused/);
    await page.goBack();
    await page.shows("h1", / in 20s/);
  });

  test("names the cause when it cannot start", async () => {
    const taken = await shared.listen(createServer());
    const nowhere = `unix:${shared.directory}/none.sock`;
    for (const [words, cause] of [
      [["--addr", nowhere, "--port", taken.split(":")[1]], /--port.*in use/],
      [["--addr", nowhere, "--port", "0", `${shared.directory}/absent.log`], /absent\.log/],
      [["--addr", "nowhere", "--port", "0"], /HOST:PORT/],
    ]) {
      const ui = shared.sidelock("ui", ...words);
      assert.notEqual(await ui.exit, 0);
      assert.match(ui.output, cause);
    }
  });

  test("is legible on the demo's busy example, in light and dark", async (context) => {
    const stage = new Stage();
    context.after(() => stage.close());
    const url = await stage.demo();
    const page = await open(stage, browser, url);
    const backgrounds = new Set();

    for (const [path, landmark] of [
      ["/deadlocks", ".graph"],
      ["/", ".meter"],
      ["/lock?name=checkout", ".state.waiting"],
      ["/timeline", ".lane .wait"],
      ["/doctor", ".state.ok"],
    ]) {
      await page.goto(url + path);
      await page.locator(landmark).first().waitFor();
      await page.keyboard.press("p");
      await page.evaluate(axe.source);
      for (const [colorScheme, runOnly] of [
        ["light", ["wcag2a", "wcag2aa"]],
        ["dark", ["color-contrast"]],
      ]) {
        await page.emulateMedia({ colorScheme });
        const { violations } = await page.evaluate((it) => axe.run(it), { runOnly });
        const faults = violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`);
        assert.deepEqual(faults, [], `${path} in ${colorScheme}`);
        backgrounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
      }
    }
    assert.equal(backgrounds.size, 2);
    assert.deepEqual(page.faults, []);
  });
});
