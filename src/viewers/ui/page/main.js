// Shows the view that the address names, and keeps it fresh while someone is looking.

import * as deadlocks from "./deadlocks.js";
import * as doctor from "./doctor.js";
import { legible, show } from "./dom.js";
import { Feed } from "./feed.js";
import { frame } from "./frame.js";
import { listen } from "./input.js";
import * as lock from "./lock.js";
import * as locks from "./locks.js";
import * as timeline from "./timeline.js";
import { SECOND } from "./words.js";

/** @import { Child } from "./dom.js" */
/** @import { Status } from "./frame.js" */

/** @type {Record<string, {title: () => string, render: (value: any) => Child}>} */
const VIEWS = { locks, lock, timeline, deadlocks, doctor };

/** @type {Feed<Status>} */
const status = new Feed(draw);
/** @type {Feed<{source?: string}>} */
let feed = new Feed(draw);
let shown = "";
let isPaused = false;

function viewName() {
  return location.pathname.slice(1) || "locks";
}

function navigate() {
  // Within one view the old answer stays until the new one comes, so that nothing blinks.
  const subject = `${viewName()} ${VIEWS[viewName()].title()}`;
  if (subject !== shown) {
    feed.stop();
    feed = new Feed(draw);
    shown = subject;
    scrollTo(0, 0);
  }
  refresh();
}

function refresh() {
  const repeat = !isPaused && !document.hidden;
  feed.follow(`/api/${viewName()}${location.search}`, repeat);
  status.follow("/api/status", repeat);
  draw();
}

/** A tab that is paused or hidden asks for nothing. */
function startOrStop() {
  if (!isPaused && !document.hidden) return refresh();
  feed.stop();
  status.stop();
  draw();
}

function draw() {
  const view = VIEWS[viewName()];
  const { reading } = feed;
  const isLive = reading.value?.source !== "files";
  const content = reading.value && view.render(reading.value);
  document.title = `${legible(view.title())} · sidelock`;
  show(frame(content, { reading, status: status.reading.value, isPaused, isLive }));
}

listen(() => {
  isPaused = !isPaused;
  startOrStop();
});
addEventListener("popstate", navigate);
addEventListener("visibilitychange", startOrStop);
// Data grows old even when nothing arrives.
setInterval(() => document.hidden || draw(), SECOND);
navigate();
