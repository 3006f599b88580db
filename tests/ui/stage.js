// Real parts for the page to show: etcd, sidecars, callers, the command and Chromium.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { isDeepStrictEqual } from "node:util";
import { chromium } from "playwright-core";

const PATIENCE = 60_000;
const CLEAN_ENV = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(SIDELOCK_|ETCD_|OTEL_)/.test(name)),
);

export function setting(name) {
  assert(process.env[name], `${name} is not set; run scripts/test ui`);
  return process.env[name];
}

/** Waits until `read` gives `expected`, or text that it matches. */
export async function eventually(read, expected) {
  const isPattern = expected instanceof RegExp;
  const deadline = Date.now() + PATIENCE;
  for (;;) {
    const actual = await read();
    if (isPattern ? expected.test(actual) : isDeepStrictEqual(actual, expected)) return actual;
    if (Date.now() > deadline) (isPattern ? assert.match : assert.deepEqual)(actual, expected);
    await sleep(100);
  }
}

export function launchBrowser() {
  return chromium.launch({ executablePath: setting("CHROMIUM"), args: ["--disable-gpu"] });
}

/** Starts things, and stops them all in `close`. */
export class Stage {
  #endings = [];
  directory = mkdtempSync(join(tmpdir(), "sidelock-ui-"));

  async close() {
    for (const end of this.#endings.reverse()) await end();
    rmSync(this.directory, { recursive: true });
  }

  atEnd(end) {
    this.#endings.push(end);
  }

  start(program, words, { env = {}, stopWith = "SIGKILL" } = {}) {
    const child = spawn(program, words, { env: { ...CLEAN_ENV, ...env } });
    const exit = once(child, "close").then(([code]) => code);
    const started = {
      output: "",
      exit,
      signal: (name) => child.kill(name),
      stop(signal = stopWith) {
        child.kill(signal);
        return exit;
      },
      says: async (pattern) => (await eventually(() => started.output, pattern)).match(pattern),
    };
    for (const stream of [child.stdout, child.stderr]) {
      stream.setEncoding("utf8").on("data", (text) => {
        started.output += text;
      });
    }
    this.atEnd(() => started.stop());
    return started;
  }

  sidelock(...words) {
    return this.start(setting("SIDELOCK"), words);
  }

  async etcd() {
    const anyPort = "http://127.0.0.1:0";
    const etcd = this.start(setting("ETCD"), [
      `--data-dir=${this.directory}/etcd`,
      `--listen-client-urls=${anyPort}`,
      `--advertise-client-urls=${anyPort}`,
      `--listen-peer-urls=${anyPort}`,
      "--heartbeat-interval=10",
      "--election-timeout=100",
    ]);
    [, etcd.address] = await etcd.says(/serving (?:insecure )?client .*?(127\.0\.0\.1:\d+)/);
    return etcd;
  }

  /** Sidecars of one stage share their locks. */
  async sidecar(etcd, id, ...flags) {
    const prefix = `${this.directory.slice(-6)}/`;
    const where = ["--endpoints", etcd.address, "--prefix", prefix, "--listen", "127.0.0.1:0"];
    const sidecar = this.sidelock("serve", "--id", id, ...where, ...flags);
    [, sidecar.address] = await sidecar.says(/listening.*?(127\.0\.0\.1:\d+)/);
    sidecar.as = (owner) => new Caller(this, sidecar.address, owner);
    return sidecar;
  }

  async ui(address, ...words) {
    const ui = this.sidelock("ui", "--addr", address, "--port", "0", ...words);
    [ui.url] = await ui.says(/http:\/\/127\.0\.0\.1:\d+/);
    return ui;
  }

  /** Gives the address of the page of `scripts/demo --ui`. */
  async demo() {
    const script = fileURLToPath(new URL("../../scripts/demo", import.meta.url));
    const demo = this.start(script, ["--ui", "--port", "0"], { stopWith: "SIGTERM" });
    return (await demo.says(/page is at (http:\/\/[\d.:]+)/))[1];
  }

  /** Carries bytes from a port of its own to `address`, as `kubectl port-forward` does. */
  async forward(address) {
    const sockets = new Set();
    let isUp = true;
    const server = createServer((near) => {
      if (!isUp) return near.destroy();
      const far = connect(address.split(":").at(-1), "127.0.0.1");
      for (const [from, to] of [
        [near, far],
        [far, near],
      ]) {
        sockets.add(from);
        from.on("error", () => {}).on("close", () => to.destroy());
        from.pipe(to);
      }
    });
    const drop = () => {
      isUp = false;
      for (const socket of sockets) socket.destroy();
    };
    const restore = () => {
      isUp = true;
    };
    this.atEnd(drop);
    return { address: await this.listen(server), drop, restore };
  }

  async listen(server) {
    await once(server.listen(0, "127.0.0.1"), "listening");
    this.atEnd(() => server.close());
    return `127.0.0.1:${server.address().port}`;
  }
}

/** One owner on one sidecar, speaking HTTP. */
class Caller {
  #hangUp = new AbortController();

  constructor(stage, address, owner) {
    this.address = address;
    this.owner = owner;
    stage.atEnd(() => this.hangUp());
  }

  async lock(name, fields = {}) {
    const { grant } = await this.call("lock", { name, ttl: "10m", ...fields });
    const { handle, fencingToken: token } = grant;
    return { token, handle, unlock: () => this.call("unlock", { handle }) };
  }

  /** Resolves once the call is in the queue, where it stays until its turn or `hangUp`. */
  async queue(name, fields = {}) {
    const url = `http://${this.address}/v1/queue?${new URLSearchParams({ name })}`;
    const length = async () => (await (await fetch(url)).json()).queue.length;
    const before = await length();
    const granted = this.lock(name, fields);
    granted.catch(() => {});
    await eventually(length, before + 1);
    return { granted };
  }

  hangUp() {
    this.#hangUp.abort();
  }

  async call(method, body) {
    const response = await fetch(`http://${this.address}/v1/${method}`, {
      method: "POST",
      headers: { "sidelock-owner": encodeURIComponent(this.owner) },
      body: JSON.stringify(body),
      signal: this.#hangUp.signal,
    });
    const answer = await response.json();
    assert(response.ok, JSON.stringify(answer));
    return answer;
  }
}

/** A tab, read as a person would. Its `faults` are its errors and its requests to other sites. */
export async function open(stage, browser, url) {
  const page = await browser.newPage();
  page.setDefaultTimeout(PATIENCE);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (line) => /Security Policy/.test(line.text()) && faults.push(line.text()));
  page.on("request", (request) => {
    if (new URL(request.url()).origin !== new URL(url).origin) faults.push(request.url());
  });
  stage.atEnd(() => page.close());
  await page.goto(url);
  const text = async (selector) => (await page.locator(selector).allTextContents()).join("\n");
  return Object.assign(page, {
    faults,
    text,
    shows: (selector, expected) => eventually(() => text(selector), expected),
    /** The cells under these titles, row by row. `Note` is the line under an owner. */
    rows: (...titles) =>
      page.evaluate((titles) => {
        const cell = (row, title) => {
          const note = row.querySelector(".note");
          const parts = [...(row.querySelector(`[data-title="${title}"]`)?.childNodes ?? [])];
          const read = title === "Note" ? [note] : parts.filter((it) => it !== note);
          return read.map((it) => it?.textContent).join("");
        };
        return [...document.querySelectorAll("tbody tr")].map((row) =>
          titles.map((title) => cell(row, title)).join(" | "),
        );
      }, titles),
    illegible: () => page.evaluate(illegible),
  });
}

/** The texts that are hidden, cut, squeezed, off the side or printed over another. Runs in the browser. */
function illegible() {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const box = (element) => element?.getBoundingClientRect();
  const blocks = all("header > *, h1, p, td:not(:empty), .labels > div, .toolbar > *, .axis text");
  const isCut = (it) =>
    !it.checkVisibility() ||
    (box(it).width < 90 && box(it).height > 50 && it.textContent.length > 14) ||
    box(it).right > document.documentElement.clientWidth ||
    (it.matches("td, .labels > div") && it.scrollWidth > it.clientWidth + 1);
  const isOverprinted = (tick) => box(tick).right > box(tick.nextElementSibling)?.left;
  const faults = [...blocks.filter(isCut), ...all(".axis text").filter(isOverprinted)];
  return faults.map((it) => it.outerHTML);
}
