// Draws who held and who waited, a lane for each lock or owner.

import { go } from "./address.js";
import { html, svg } from "./dom.js";
import { callerText, lockLink, who } from "./parts.js";
import { clock, count, DAY, date, duration, HOUR, instant, MINUTE, SECOND } from "./words.js";

/** @import { Caller } from "./parts.js" */

/**
 * One hold or wait, or several that overlap or are too short to tell apart.
 * @typedef {Caller & {start: number, end: number, count: number}} Bar
 */

/**
 * @typedef {object} Lane
 * @property {string} name
 * @property {Caller | null} caller Set if the lane is of one owner of the lock.
 * @property {Bar[]} holds
 * @property {Bar[]} lost Holds that ended other than by an unlock, or have no known end.
 * @property {Bar[]} lingering
 * @property {Bar[]} waits
 */

/** @typedef {{start: number, end: number | null, reason: string}} Gap `start` may be 0. */
/** @typedef {{start: number, length: number}} Moment */
/** @typedef {{from: number, to: number, lanes: Lane[], moreLanes: number, gaps: Gap[]}} Chart */

const VERBS = { hold: "held", lost: "held", linger: "lingered", wait: "waited" };
const MOST_TICKS = 8;
const STEPS = [
  [1, 2, 5, 10, 20, 50, 100, 200, 500],
  [1, 2, 5, 10, 15, 30].map((it) => it * SECOND),
  [1, 2, 5, 10, 15, 30].map((it) => it * MINUTE),
  [1, 2, 3, 6, 12].map((it) => it * HOUR),
].flat();
/** In pixels, and roughly: a label is left out if it would not fit its bar. */
const LETTER_WIDTH = 7;
const MOST_LETTERS = 16;
const PLOT_SHARE = 0.78;
/** The share of the width that the shortest hold gets. */
const THINNEST = 0.002;
/** A pointer that moves fewer pixels than this has clicked. */
const LEAST_DRAG = 5;

/**
 * @param {Chart} chart
 * @param {{url: string, moment?: Moment | null}} options `url` is the timeline that a click refines.
 */
export function chart({ from, to, lanes, moreLanes, gaps }, { url, moment }) {
  /** @param {number} time */
  const x = (time) => `${((time - from) / (to - from)) * 100}%`;
  /** @param {{start: number, end: number | null}} span */
  const clip = ({ start, end }) => {
    const width = Math.max(Math.min(end ?? to, to) - Math.max(start, from), THINNEST * (to - from));
    return { x: x(Math.max(start, from)), width: x(from + width) };
  };

  /** @type {(kind: keyof typeof VERBS, bars: Bar[]) => Element[]} */
  const draw = (kind, bars) =>
    bars
      .filter(({ start, end }) => start <= to && from <= end)
      .map((bar) => drawBar(kind, bar, clip(bar)));
  const cursor = moment && { start: moment.start, end: moment.start + moment.length };
  const marks = ticks(from, to);
  const rows = lanes.map((lane) =>
    svg(
      "svg.lane",
      { role: "img", "aria-label": describeLane(lane) },
      draw("wait", lane.waits),
      draw("linger", lane.lingering),
      draw("hold", lane.holds),
      draw("lost", lane.lost),
    ),
  );
  const axis = marks.map(({ time, label }) => svg("text", { x: x(time), y: 14, dx: 4 }, label));
  const shaded = gaps.map((gap) => svg("rect", { ...clip(gap), height: "100%" }));
  const grid = marks.map(({ time }) => svg("line.tick", { x1: x(time), x2: x(time), y2: "100%" }));
  return html(
    "figure.chart",
    {},
    html(
      "div.labels",
      {},
      html("div.quiet", {}, `${date(from)}, UTC`),
      lanes.map((lane) => html("div", {}, laneLabel(lane, url))),
    ),
    html(
      "div.plot",
      { "data-from": from, "data-to": to, "data-url": url },
      svg("svg.layer", {}, svg("g.gap", {}, shaded), grid),
      svg("svg.axis", {}, axis),
      rows,
      svg("svg.layer", {}, cursor && svg("rect.cursor", { ...clip(cursor), height: "100%" })),
    ),
    html(
      "figcaption.quiet",
      {},
      html("span.key.hold", {}, "held"),
      html("span.key.many", {}, "several holds"),
      html("span.key.wait", {}, "waited"),
      lanes.some((lane) => lane.lost.length > 0) &&
        html("span.key.lost", {}, "lost, or no end recorded"),
      lanes.some((lane) => lane.lingering.length > 0) && html("span.key.linger", {}, "lingering"),
      gaps.length > 0 && html("span.key.gap", {}, "not known"),
      moreLanes > 0 && html("b", {}, `${count(moreLanes, "quieter lane")} not shown`),
      html("span.hint", {}, "Click for a moment, drag to zoom"),
    ),
  );
}

/**
 * @param {Lane} lane
 * @param {string} timeline
 */
function laneLabel({ name, caller }, timeline) {
  if (caller) return who(caller);
  return lockLink(name, { leadsRow: true, url: refined(timeline, { name, q: "" }) });
}

/**
 * @param {keyof typeof VERBS} kind
 * @param {Bar} bar
 * @param {{x: string, width: string}} place In percent.
 */
function drawBar(kind, bar, place) {
  const { start, end, count: many } = bar;
  const several = many > 1 && count(many, kind === "wait" ? "wait" : "hold");
  const label = kind === "linger" ? "lingering" : several || bar.owner || bar.sidecar;
  const letters = (Number.parseFloat(place.width) * 0.01 * PLOT_SHARE * innerWidth) / LETTER_WIDTH;
  const hasLabel = kind !== "wait" && letters > Math.min(label.length + 1, MOST_LETTERS);
  const what = several ? `${several}, together` : `${callerText(bar)} ${VERBS[kind]}`;
  return svg(
    `svg.${kind}${several && kind === "hold" ? ".many" : ""}`,
    place,
    svg("title", {}, `${what} for ${duration(end - start)} from ${clock(start, 1)}`),
    svg("rect", { width: "100%" }),
    // Parts a hold from the one that handed over to it.
    letters > 1 && svg("line", { y2: "100%" }),
    hasLabel && svg("text", { x: 5, y: 15 }, label),
  );
}

/** @param {Lane} lane */
function describeLane({ name, caller, holds, lost, waits }) {
  /** @param {Bar[]} bars */
  const sum = (bars) => bars.reduce((total, bar) => total + bar.count, 0);
  const subject = caller ? callerText(caller) : name;
  return `${subject}: ${count(sum(holds) + sum(lost), "hold")}, ${count(sum(waits), "wait")}`;
}

/**
 * @param {number} from
 * @param {number} to
 */
function ticks(from, to) {
  const least = (to - from) / MOST_TICKS;
  const step = STEPS.find((it) => it >= least) ?? Math.ceil(least / DAY) * DAY;
  const marks = [];
  for (let time = Math.ceil(from / step) * step; time < to - least / 2; time += step) {
    marks.push({ time, label: time % DAY ? clock(time, step) : date(time) });
  }
  return marks;
}

/**
 * @param {string} timeline
 * @param {Record<string, string>} changes An empty value removes.
 */
function refined(timeline, changes) {
  const { pathname, searchParams } = new URL(timeline, location.href);
  for (const [key, value] of Object.entries({ ...changes, page: "" })) {
    if (value) searchParams.set(key, value);
    else searchParams.delete(key);
  }
  return `${pathname}?${searchParams}`;
}

/**
 * A click on a chart asks about that moment, and a drag zooms in.
 * @param {PointerEvent} press
 */
export function followPointer(press) {
  const plot = press.target instanceof Element && press.target.closest(".plot");
  if (!(plot instanceof HTMLElement) || press.button !== 0) return;
  const [from, to] = [Number(plot.dataset.from), Number(plot.dataset.to)];
  const box = plot.getBoundingClientRect();
  /** @param {PointerEvent} event */
  const share = ({ clientX }) => Math.min(Math.max((clientX - box.left) / box.width, 0), 1);
  /** @param {PointerEvent} event */
  const dragged = (event) => [share(press), share(event)].sort((a, b) => a - b);
  /** @param {number} share */
  const time = (share) => instant(Math.round(from + share * (to - from)));
  // On the root, which no refresh rewrites.
  const { style } = document.documentElement;
  const drag = new AbortController();
  /** @param {PointerEvent} event */
  const move = (event) => {
    const [left, right] = dragged(event);
    style.setProperty("--drag-left", `${left * 100}%`);
    style.setProperty("--drag-width", `${(right - left) * 100}%`);
  };
  /** @param {PointerEvent} event */
  const release = (event) => {
    const isClick = Math.abs(event.clientX - press.clientX) < LEAST_DRAG;
    const [left, right] = isClick ? [0, 1] : dragged(event);
    const at = isClick ? time(share(event)) : "";
    go(refined(plot.dataset.url ?? "", { from: time(left), to: time(right), at, last: "" }));
  };
  const end = () => {
    drag.abort();
    style.removeProperty("--drag-width");
  };
  addEventListener("pointermove", move, drag);
  addEventListener("pointerup", release, drag);
  addEventListener("pointerup", end, drag);
  addEventListener("pointercancel", end, drag);
}
