// What surrounds every view: the tabs, how fresh the data is, and what must not be missed.

import { headline } from "./deadlocks.js";
import { problems } from "./doctor.js";
import { html } from "./dom.js";
import { dated, duration, SECOND } from "./words.js";

/** @import { Deadlocks } from "./deadlocks.js" */
/** @import { Checkup } from "./doctor.js" */
/** @import { Child } from "./dom.js" */
/** @import { Reading } from "./feed.js" */

/**
 * @typedef {object} Status
 * @property {Reading<Deadlocks>} deadlocks
 * @property {Checkup | null} doctor
 */

const LIVE = 3 * SECOND;
const KEYS = [
  ["1–4", "views"],
  ["/", "search"],
  ["j k", "rows"],
  [", .", "pages"],
  ["[ ] + -", "time"],
  ["p", "pause"],
];

/**
 * @param {Child} content
 * @param {{reading: Reading<unknown>, status: Status, isPaused: boolean, isLive: boolean}} state
 */
export function frame(content, { reading, status, isPaused, isLive }) {
  const { value, error, at, due, now, isBehind } = reading;
  const isOverdue = !isPaused && due !== null && now > due;
  const isStale = value !== null && (error !== null || isOverdue);
  const age = duration(Math.max(now - at, SECOND)).replace(/\.\d/, "");
  const [tone, freshness] = describe();
  return [
    html(
      "header",
      {},
      html("a.brand", { href: "/" }, html("img", { src: "/icon.svg", alt: "" }), "sidelock"),
      tabs(status),
      html("span.source.quiet", {}, isLive && status.doctor?.sidecar),
      html(`span.freshness.${tone}`, {}, freshness),
      html(
        "button.button",
        { name: "pause", "aria-keyshortcuts": "p" },
        isPaused ? "Resume" : "Pause",
      ),
    ),
    html(
      "div.alerts",
      {},
      html("div", { role: "alert" }, trouble()),
      deadlockAlert(status.deadlocks),
    ),
    html(isStale ? "main.stale" : "main", { "aria-busy": isBehind && "true" }, content),
    html(
      "footer.quiet",
      {},
      KEYS.map(([keys, what]) => html("span", {}, html("kbd", {}, keys), ` ${what}`)),
      html("span.hint", {}, "Read-only. Times are in UTC."),
    ),
  ];

  function describe() {
    if (value === null) return error ? ["bad", "No data"] : ["plain", "Loading"];
    if (isStale) return ["bad", `Stale: ${age} old`];
    if (isBehind) return ["plain", "Loading"];
    if (!isLive) return ["plain", "From files"];
    if (isPaused) return ["warning", `Paused: ${age} old`];
    return now - at < LIVE ? ["good", "Live"] : ["plain", `Read ${age} ago`];
  }

  function trouble() {
    if (!isStale && !error) return null;
    const lead = isStale ? "This is not current: " : "No data: ";
    return html("p.alert", {}, html("b", {}, lead), error ?? "a newer answer is overdue", ".");
  }
}

/** @param {Status} status */
function tabs(status) {
  const { errors, warnings } = problems(status.doctor?.findings ?? []);
  /** @type {(tone: string, number?: number) => Child} */
  const badge = (tone, number) => !!number && [" ", html(`span.badge.${tone}`, {}, number)];
  const current = location.pathname === "/lock" ? "/" : location.pathname;
  const links = Object.entries({
    "/": "Locks",
    "/timeline": "Timeline",
    "/deadlocks": ["Deadlocks", badge("bad", status.deadlocks.value?.cycles.length)],
    "/doctor": ["Doctor", badge("bad", errors.length) || badge("warning", warnings.length)],
  }).map(([href, label], index) => {
    const keys = { "aria-current": href === current && "page", "aria-keyshortcuts": index + 1 };
    return html("a", { href, ...keys }, label);
  });
  return html("nav.tabs", { "aria-label": "Views" }, links);
}

/** @param {Reading<Deadlocks>} deadlocks */
function deadlockAlert({ value, error, at }) {
  const [cycle] = value?.cycles ?? [];
  if (!cycle || location.pathname === "/deadlocks") return null;
  const more = html("a", { href: "/deadlocks" }, "See the cycle");
  const stale = error !== null && `Stale, as of ${dated(at)} UTC: `;
  return html("p.alert.deadlock", {}, stale, html("b", {}, headline(cycle), ". "), more);
}
