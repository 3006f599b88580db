// Draws who held and who waited, a lane for each lock or owner.

import { go, here, parameter } from "./address.js";
import { html, svg } from "./dom.js";
import { callerText, lockLink, who } from "./parts.js";
import {
  clock,
  count,
  DAY,
  date,
  dated,
  duration,
  HOUR,
  instant,
  MINUTE,
  SECOND,
} from "./words.js";

/** @import { Caller } from "./parts.js" */

/**
 * A part of one call, or of several that overlap or are too short to tell apart.
 * @typedef {object} BarFields
 * @property {keyof typeof KINDS} kind
 * @property {number} start
 * @property {number} end
 * @property {number} count
 * @property {string} token
 * @typedef {Caller & BarFields} Bar
 */

/**
 * Of a lock, of one owner of the lock in the address, or else of all its owners.
 * @typedef {{name?: string, caller?: Caller, bars: Bar[]}} Lane
 */

/** @typedef {{sidecar: string | null, start: number | null, end: number | null, reason: string}} Gap */
/** @typedef {{start: number, length: number}} Moment */
/** @typedef {{from: number, to: number, lanes: Lane[], moreLanes: number, gaps: Gap[]}} Chart */

const KINDS = {
  hold: "held",
  wait: "waited",
  lost: "held, and lost it",
  doubt: "may have gone on",
  linger: "lingered",
};
const STEPS = [
  [1, 2, 5, 10, 20, 50, 100, 200, 500],
  [1, 2, 5, 10, 15, 30].map((it) => it * SECOND),
  [1, 2, 5, 10, 15, 30].map((it) => it * MINUTE),
  [1, 2, 3, 6, 12].map((it) => it * HOUR),
].flat();
/** In pixels, and roughly: a label is left out if it would not fit. */
const LETTER_WIDTH = 7;
const TICK_WIDTH = 100;
/** In pixels. A loss must be easy to see and to hit. */
const THINNEST = 2;
const THINNEST_LOSS = 6;
/** A pointer that moves fewer pixels than this has clicked. */
const LEAST_DRAG = 5;

/**
 * @param {Chart} chart
 * @param {{url: string, isLive: boolean, moment?: Moment | null}} options `url` is the timeline
 * that a click refines.
 */
export function chart({ from, to, lanes, moreLanes, gaps }, { url, isLive, moment }) {
  // As style.css has it.
  const pixels = innerWidth < 700 ? innerWidth - 24 : (innerWidth - 48) * 0.76;
  /** @param {number} time */
  const share = (time) => (Math.min(Math.max(time, from), to) - from) / (to - from);
  /** @param {{start: number | null, end: number | null, kind?: string}} span */
  const place = ({ start, end, kind }) => {
    const least = (kind === "lost" ? THINNEST_LOSS : THINNEST) / pixels;
    const width = Math.max(share(end ?? to) - share(start ?? from), least);
    return { x: `${Math.min(share(start ?? from), 1 - width) * 100}%`, width: `${width * 100}%` };
  };

  const rows = lanes.map((lane) =>
    svg(
      "svg.lane",
      { role: "img", "aria-label": describeLane(lane), "data-name": lane.name },
      lane.bars.map((bar) => drawBar(bar, place(bar), pixels)),
    ),
  );
  const marks = ticks(from, to, pixels).map((it) => ({ ...it, x: `${share(it.time) * 100}%` }));
  const axis = marks.map(({ x, label }) => svg("text", { x, y: 14, dx: 4 }, label));
  const grid = marks.map(({ x }) => svg("line.tick", { x1: x, x2: x, y2: "100%" }));
  const shaded = gaps.map((gap) => svg("rect", { ...place(gap), height: "100%" }));
  const cursor = moment && place({ start: moment.start, end: moment.start + moment.length });
  const bars = lanes.flatMap((lane) => lane.bars);
  const words = {
    ...KINDS,
    hold: isLive ? "held (live, the cause of an end is unknown)" : KINDS.hold,
  };
  const keys = Object.entries(words).filter(([kind]) => bars.some((bar) => bar.kind === kind));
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
      svg("svg.layer", {}, cursor && svg("rect.cursor", { ...cursor, height: "100%" })),
    ),
    html(
      "figcaption.quiet",
      {},
      keys.map(([kind, text]) => html(`span.key.${kind}`, {}, text)),
      bars.some(isSeveralHolds) && html("span.key.many", {}, "several holds"),
      gaps.length > 0 && html("span.key.gap", {}, "not known"),
      moreLanes > 0 && html("b", {}, `${count(moreLanes, "quieter lane")} not shown`),
      html("span.hint", {}, "Click a bar or a moment, drag to zoom"),
    ),
  );
}

/**
 * @param {Lane} lane
 * @param {string} timeline
 */
function laneLabel({ name, caller }, timeline) {
  if (!name) return caller ? who(caller) : "All owners";
  return lockLink(name, { leadsRow: true, url: here({ name, q: null, page: null }, timeline) });
}

/** @param {Bar} bar */
function isSeveralHolds({ kind, count }) {
  return kind === "hold" && count > 1;
}

/**
 * @param {Bar} bar
 * @param {{x: string, width: string}} place In percent.
 * @param {number} pixels
 */
function drawBar(bar, place, pixels) {
  const { kind, start, end, token } = bar;
  const several = bar.count > 1 && count(bar.count, kind === "wait" ? "wait" : "hold");
  const label = kind === "linger" ? "lingering" : several || bar.owner || bar.sidecar;
  const letters = (Number.parseFloat(place.width) * 0.01 * pixels) / LETTER_WIDTH;
  const hasLabel = kind !== "wait" && kind !== "doubt" && letters > label.length + 1;
  const what = several ? `${several}, together` : `${callerText(bar)} ${KINDS[kind]}`;
  // Of several losses, a click opens the first.
  const target =
    several && kind === "lost" ? [start, start, token] : [start, end, !several && token];
  return svg(
    `svg.${kind}${isSeveralHolds(bar) ? ".many" : ""}`,
    { ...place, "data-start": target[0], "data-end": target[1], "data-token": target[2] },
    svg("title", {}, `${what}: ${duration(end - start)} from ${dated(start, 1)}`),
    svg("rect", { width: "100%" }),
    // Parts a hold from the one that handed over to it.
    letters > 1 && svg("line", { y2: "100%" }),
    hasLabel && svg("text", { x: 5, y: 15 }, label),
  );
}

/** @param {Lane} lane */
function describeLane({ name, caller, bars }) {
  /** @param {string[]} kinds */
  const sum = (...kinds) =>
    bars.reduce((total, bar) => total + (kinds.includes(bar.kind) ? bar.count : 0), 0);
  const subject = caller ? callerText(caller) : (name ?? "All owners");
  const lost = sum("lost") ? `, ${sum("lost")} lost` : "";
  return `${subject}: ${count(sum("hold", "lost"), "hold")}, ${count(sum("wait"), "wait")}${lost}`;
}

/**
 * @param {number} from
 * @param {number} to
 * @param {number} pixels
 */
function ticks(from, to, pixels) {
  const least = ((to - from) * TICK_WIDTH) / pixels;
  const step = STEPS.find((it) => it >= least) ?? Math.ceil(least / DAY) * DAY;
  const marks = [];
  for (let time = Math.ceil(from / step) * step; time < to - least; time += step) {
    marks.push({ time, label: time % DAY ? clock(time, step) : date(time) });
  }
  return marks;
}

/**
 * A click on a bar opens that call, one beside it asks about that moment, and a drag zooms in.
 * @param {PointerEvent} press
 */
export function followPointer(press) {
  const pressed = press.target instanceof Element && press.button === 0 ? press.target : null;
  const plot = pressed?.closest(".plot");
  if (!pressed || !(plot instanceof HTMLElement)) return;
  // Read now, since a refresh may give these elements to other bars.
  const bar = pressed.closest("[data-start]");
  const { start = 0, end = Infinity, token } = bar instanceof SVGElement ? bar.dataset : {};
  const name = bar?.closest(".lane")?.getAttribute("data-name") ?? parameter("name");
  const [from, to] = [Number(plot.dataset.from), Number(plot.dataset.to)];
  const box = plot.getBoundingClientRect();
  /** @param {PointerEvent} event */
  const share = ({ clientX }) => Math.min(Math.max((clientX - box.left) / box.width, 0), 1);
  /** @param {PointerEvent} event */
  const dragged = (event) => [share(press), share(event)].sort((a, b) => a - b);
  /** @param {number} share */
  const time = (share) => Math.round(from + share * (to - from));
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
    // A thin bar is drawn wider than it is.
    const at = instant(Math.min(Math.max(time(share(event)), Number(start)), Number(end)));
    const span = { from: instant(time(left)), to: instant(time(right)), last: null, page: null };
    go(
      here(
        { ...span, ...(isClick ? { at, name, token } : { at: null, token: null }) },
        plot.dataset.url,
      ),
    );
  };
  const finish = () => {
    drag.abort();
    style.removeProperty("--drag-width");
  };
  addEventListener("pointermove", move, drag);
  addEventListener("pointerup", release, drag);
  addEventListener("pointerup", finish, drag);
  addEventListener("pointercancel", finish, drag);
}
