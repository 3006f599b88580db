// Each view, on locks that real callers take through two sidecars.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, get } from "node:http";
import { describe, test } from "node:test";
import axe from "axe-core";
import { browser, etcd, scene, shared } from "./scene.js";
import { eventually, open, Stage } from "./stage.js";

/** Run with LOCKS=100000 for the full size. */
const LOCKS = Number(process.env.LOCKS ?? 2000);

/** Ann and Bob each hold one name, and wait for the other's. */
async function deadlock(ann, bob, [first, second] = ["orders", "stock"]) {
  await ann.lock(first);
  await bob.lock(second);
  return [await ann.queue(second), await bob.queue(first)];
}

async function operatorsPage(stage) {
  return stage.ui((await stage.sidecar(etcd, "operator", "--allow-release")).address);
}

/** Runs the page's one command as it is shown. */
async function runCommand(stage, page) {
  const command = await page.locator(".command").textContent();
  assert.equal(await page.text(".obstacle"), "");
  return stage.start("sh", ["-c", `sidelock() { "$SIDELOCK" "$@"; }; ${command}`]);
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
      await page.shows(".freshness", /^Stale: .*\ds old/);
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
    const name = "-it's a/b?c=$d\u200b";
    const ann = await a.as("ann").lock(name, { note: "refund" });
    await b.as("bob").queue(name);
    await a.as("cy").queue(name, { mode: "shared" });
    const path = `/lock?${new URLSearchParams({ name })}`;
    let page = await visit(path);
    await eventually(
      () => page.rows("State", "Owner", "Mode", "Note"),
      [
        "holding | ann on pod-a | exclusive | refund",
        "waiting | bob on pod-b | exclusive | ",
        "waiting | cy on pod-a | shared | ",
      ],
    );
    await page.shows("tbody tr:nth-child(2) td:nth-child(4)", /^\d.*\ds$/);

    await page.shows(".obstacle", /runs without --allow-release/);

    page = await visit(path, await operatorsPage(stage));
    const shell = await runCommand(stage, page);
    await page.shows("tbody tr:first-child .state", /^recalled, not acknowledged, \S+ left$/);
    await page.shows("h1", /may still be in use/);
    await ann.unlock();
    assert.equal(await shell.exit, 0, shell.output);

    await page.shows("h1", /is held by bob on pod-b/);
    const [bob, cy] = await page.rows("Held", "Waited");
    assert.match(bob, /^\d.* \| \d/);
    assert.match(cy, /^ \| \d/);
  });

  scene("puts the root of the waits first, and says why as the command does", async (cast) => {
    const { a, b, stage, visit } = cast;
    await a.as("stuck").lock("x");
    await b.as("between").lock("m");
    await b.as("between").queue("x");
    for (const owner of ["cy", "dee", "eve"]) await a.as(owner).queue("m");
    const page = await visit("/");

    await eventually(
      () => page.rows("Lock", "Holder"),
      ["x | stuck on pod-ablocks 4 calls", "m | between on pod-bwaits lead to x"],
    );
    await page.shows(".verdict p", "4 calls wait behind x: stuck on pod-a.");
    await page.getByRole("link", { name: "m", exact: true }).click();
    const why = stage.sidelock("why", "m", "--json", "--addr", a.address);
    await why.exit;
    const ageless = (text) => text.replace(/\(\S+ ago\)|\d{4}-\S+Z/g, "");
    const expected = ageless(JSON.parse(why.output).sentences.join("\n"));
    await eventually(async () => ageless(await page.text(".verdict p")).includes(expected), true);
  });

  scene("takes no call that waits for another name for a holder", async ({ a, b, visit }) => {
    // The call may step aside from `a` after a while, which the timeline then still shows.
    const page = await visit("/timeline?name=a");
    await page.shows(".freshness", "Live");
    await a.as("stuck").lock("x");
    await b.as("transfer").queue("x", { extraNames: ["a"] });

    await page.getByRole("img", { name: "transfer on pod-b: 0 holds, 1 wait" }).waitFor();
    await page.keyboard.press("1");
    await page.shows("h1", /^1 caller waits for 1 (of 2 locks|lock)$/);
    const [x, other] = await page.rows("Lock", "Holder");
    assert.equal(x, "x | stuck on pod-a");
    assert.match(other, /^a \| (free|nobody; transfer on pod-b is waiting for "x")/);
  });

  scene(
    "breaks a deadlock with its one command, and takes no lock",
    async ({ a, b, stage, visit }) => {
      const waits = await deadlock(a.as("ann"), b.as("bob"), ["or\u200bders", "stock"]);
      await (await visit("/deadlocks")).shows(".obstacle", /--allow-release/);
      const page = await visit("/deadlocks", await operatorsPage(stage));

      const shell = await runCommand(stage, page);

      assert.equal(await shell.exit, 0, shell.output);
      await assert.rejects(waits[1].granted, /recalled/);
      await page.shows("h1", "No deadlock");
      await page.keyboard.press("1");
      await eventually(
        async () => (await page.rows("Holder")).sort(),
        ["ann on pod-a", "bob on pod-b"],
      );
    },
  );

  scene("tells a lingering lock, and limits that disagree", async ({ a, b, visit }) => {
    await (await a.as("cron").lock("report", { minHold: "1h" })).unlock();
    await a.as("old").lock("pool", { mode: "semaphore", limit: 3 });
    await b.as("new").queue("pool", { mode: "semaphore", limit: 5 });

    const page = await visit("/lock?name=report");
    await page.shows("h1", "report lingers after cron on pod-a");
    await page.shows("tbody .state", /^lingering until \d{4}-/);
    await page.locator(".lane .linger").waitFor();
    const later = new Date(Date.now() + 1000).toISOString();
    await page.goto(new URL(`/timeline?name=report&at=${later}`, page.url()).href);
    await page.shows("h1", /report was kept taken by min_hold or lock_delay after cron on pod-a$/);
    await page.goto(new URL("/lock?name=pool", page.url()).href);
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
    await page.shows("tbody tr:first-child", /left the queue/);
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
    assert.deepEqual(await page.rows("Owner", "Then", "Mode"), [
      "ann on pod-a | held | exclusive",
      "bob on pod-b | waited | exclusive",
      "cy on pod-b | waited | exclusive",
    ]);
    await page.getByLabel("Go to a time").fill("teatime");
    await page.keyboard.press("Enter");
    await page.shows("[role=alert]", /teatime/);
    await page.getByLabel("Go to a time").fill("1h ago");
    await page.keyboard.press("Enter");
    await page.shows(".verdict", /it is unknown who held orders.*not watching/);
    assert.match(new URL(page.url()).searchParams.get("at"), /^\d{4}-.*:\d\dZ$/);
  });

  scene(
    "agrees within seconds that a sidecar is frozen, and that it is back",
    async ({ a, ui, visit }) => {
      const [doctor, locks] = [await visit("/doctor"), await visit("/")];
      const works = /^(Locks work|Every check passes)/;
      await doctor.shows("h1", works);

      // Asked once, right after the locks have changed. An overdue answer is shown as stale.
      const vouchesFor = async (severity) => {
        const { value, due, now } = await (await fetch(`${ui.url}/api/doctor`)).json();
        return due > now && value.findings[0].severity === severity;
      };

      a.signal("SIGSTOP");
      await locks.shows("[role=alert]", /does not answer|cannot reach/);
      assert(!(await vouchesFor("ok")));
      await doctor.shows("h1", "1 check fails");
      a.signal("SIGCONT");
      await locks.shows(".freshness", "Live");
      assert(!(await vouchesFor("error")));
      await doctor.shows("h1", works);
    },
  );

  scene(
    "keeps the last true word on deadlocks through an outage",
    async ({ a, b, stage, visit }) => {
      const [bob, broken] = [b.as("bob"), await visit("/deadlocks")];
      await deadlock(b.as("ann"), bob);
      await broken.shows("h1", /^2 owners are deadlocked/);
      await broken.keyboard.press("p");
      bob.hangUp();
      await (await visit("/lock?name=orders")).shows("tbody .state", "holding");
      await a.stop();
      await broken.keyboard.press("p");
      await broken.shows(".freshness", /^Stale/);
      await broken.shows("h1", "No deadlock");

      await deadlock(b.as("cy"), b.as("dee"), ["users", "carts"]);
      const real = await visit("/", await stage.ui(b.address));
      await real.shows(".deadlock", /^2 owners are deadlocked/);
      await b.stop();
      await real.shows(".deadlock", /^Stale, as of .* 2 owners are deadlocked/);
    },
  );

  scene("does not take a killed holder for one that unlocked", async ({ a, stage, visit }) => {
    const page = await visit("/timeline");
    await page.shows(".freshness", "Live");
    const work = ["sh", "-c", "echo working; exec sleep 60"];
    const holder = stage.sidelock("run", "--addr", a.address, "--ttl", "5s", "job", "--", ...work);
    await holder.says(/working/);
    await eventually(() => page.rows("Until", "Outcome"), ["now | holding"]);

    await holder.stop();

    await eventually(() => page.rows("Outcome"), ["gone, cause unknown"]);
    await page.shows(".key.hold", /the cause of an end is unknown/);
  });

  scene("behaves as a page should on a slow link, and with a bad address", async ({ a, visit }) => {
    for (const name of ["alpha", "omega"]) await a.as("ann").lock(name);
    const page = await visit("/?page=abc&sort=bogus&reverse=maybe");
    await eventually(async () => (await page.rows("Lock")).sort(), ["alpha", "omega"]);
    await page.getByRole("link", { name: "Lock", exact: true }).click();
    await eventually(() => page.rows("Lock"), ["alpha", "omega"]);

    const held = [];
    await page.route(/api\/locks.*q=/, (route) => held.push(route));
    await page.getByRole("searchbox").fill("omega");
    await page.keyboard.press("Enter");
    await page.keyboard.press("Enter");
    await eventually(() => held.length, 1);
    await held[0].continue();
    await page.shows("h1", /^omega is held/);

    await page.keyboard.press("t");
    const field = page.getByLabel("Go to a time");
    await field.fill("02:15");
    await page.keyboard.press("Enter");
    await eventually(() => field.inputValue(), /T02:15Z$/);
    await page.goBack();
    await eventually(() => field.inputValue(), "");

    await page.goto(new URL("/timeline?at=teatime&last=long&page=-1", page.url()).href);
    await page.shows("[role=alert]", /Not understood/);
    await eventually(() => field.inputValue(), "teatime");
    await page.goto(new URL("/lock", page.url()).href);
    await page.shows("h1", "Nobody is waiting");
  });

  scene("can be read whole at any width", async ({ a, b, visit }) => {
    const name = (number) => `billing/invoice-sync/customer-1012${number}`;
    const note = "Syncs the invoices of one customer with the ledger, as the nightly run asked";
    const [ann, bob] = [a.as("pid 7/invoice-worker-pool-3-thread-12"), b.as("bob")];
    for (let number = 2; number < 10; number++) await ann.lock(name(number), { note });
    await deadlock(ann, bob, [name(0), name(1)]);
    const page = await visit("/");
    const { origin } = new URL(page.url());

    for (const [path, landmark] of [
      ["/", "tbody"],
      [`/lock?name=${name(0)}`, "tbody"],
      ["/timeline", "tbody"],
      ["/timeline?at=0s ago", "tbody"],
      ["/deadlocks", ".cycle"],
      ["/doctor", "tbody"],
    ]) {
      await page.goto(origin + path);
      await page.locator(landmark).first().waitFor();
      await page.keyboard.press("p");
      for (const width of [390, 784, 1280]) {
        await page.setViewportSize({ width, height: 800 });
        await eventually(async () => [path, width, await page.illegible()], [path, width, []]);
      }
    }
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
    const step = `ann > job on pod-a has waited [\\w. ]+ for stock, held by bob on pod-b .token.${stock.token}`;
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
