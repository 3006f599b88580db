// What the tests of a file share: one etcd and one browser.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { launchBrowser, open, Stage } from "./stage.js";

export const shared = new Stage();
export let etcd;
export let browser;

before(async () => {
  const launched = launchBrowser().then((it) => {
    shared.atEnd(() => it.close());
    return it;
  });
  [etcd, browser] = await Promise.all([shared.etcd(), launched]);
});
after(() => shared.close());

/** A test with sidecars `a` and `b`, whose flags are the defaults, and `visit` to open their page. */
export function scene(name, play) {
  test(name, async (context) => {
    const stage = new Stage();
    context.after(() => stage.close());
    const [a, b] = await Promise.all(["pod-a", "pod-b"].map((id) => stage.sidecar(etcd, id)));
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
