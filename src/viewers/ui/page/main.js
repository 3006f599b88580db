// Shows the view that the address names, and keeps it fresh while someone is looking.

import { go, here, parameter } from "./address.js";
import * as deadlocks from "./deadlocks.js";
import * as doctor from "./doctor.js";
import { legible, show } from "./dom.js";
import { Feed } from "./feed.js";
import { frame } from "./frame.js";
import { enterRows, listen } from "./input.js";
import * as lock from "./lock.js";
import * as locks from "./locks.js";
import * as timeline from "./timeline.js";
import { SECOND } from "./words.js";

/** @import { Child } from "./dom.js" */

/** @type {Record<string, {title: () => string, render: (value: any) => Child}>} */
const VIEWS = { locks, lock, timeline, deadlocks, doctor };
/**
 * The frame needs these on every view. Their own views show the same, so the two always agree.
 * @type {Record<string, Feed<any>>}
 */
const STANDING = { deadlocks: new Feed(draw), doctor: new Feed(draw) };

/** @type {Feed<{source?: string, times?: Record<string, string | null>}>} */
let feed = new Feed(receive);
let shown = "";
let isPaused = false;

function viewName() {
  return location.pathname.slice(1) || "locks";
}

function navigate() {
  if (viewName() === "lock" && !parameter("name")) return go("/", { replace: true });
  // Within one view the old answer stays until the new one comes, so that nothing blinks.
  const subject = `${viewName()} ${VIEWS[viewName()].title()}`;
  if (subject !== shown) {
    feed.stop();
    feed = new Feed(receive);
    shown = subject;
    scrollTo(0, 0);
  }
  refresh();
}

function refresh() {
  const repeat = !isPaused && !document.hidden;
  if (!(viewName() in STANDING)) feed.follow(`/api/${viewName()}${location.search}`, repeat);
  for (const [name, standing] of Object.entries(STANDING)) standing.follow(`/api/${name}`, repeat);
  draw();
}

/** A tab that is paused or hidden asks for nothing. */
function startOrStop() {
  if (!isPaused && !document.hidden) return refresh();
  for (const each of [feed, ...Object.values(STANDING)]) each.stop();
  draw();
}

/** A time such as `10s ago` is replaced by what it meant, so that the answer and its link stay. */
function receive() {
  const { value, isBehind } = feed.reading;
  const times = Object.entries(value?.times ?? {});
  const meant = times.filter(([key, time]) => time && time !== parameter(key));
  if (meant.length && !isBehind) return go(here(Object.fromEntries(meant)), { replace: true });
  draw();
  enterRows();
}

function draw() {
  const view = VIEWS[viewName()];
  const { reading } = STANDING[viewName()] ?? feed;
  const isLive = reading.value?.source !== "files";
  const content = reading.value && view.render(reading.value);
  document.title = `${legible(view.title())} · sidelock`;
  const status = { deadlocks: STANDING.deadlocks.reading, doctor: STANDING.doctor.reading.value };
  show(frame(content, { reading, status, isPaused, isLive }));
}

listen(() => {
  isPaused = !isPaused;
  startOrStop();
});
addEventListener("popstate", navigate);
addEventListener("resize", draw);
addEventListener("visibilitychange", startOrStop);
// Data grows old even when nothing arrives.
setInterval(() => document.hidden || draw(), SECOND);
navigate();
