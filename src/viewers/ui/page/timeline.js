// Who held and who waited over time: live, or from history files.

import { here, parameter } from "./address.js";
import { chart } from "./chart.js";
import { html } from "./dom.js";
import { button, choice, lockLink, pager, search, table, text, verdict, who } from "./parts.js";
import { clock, count, date, duration, instant, MINUTE, number } from "./words.js";

/** @import { Chart, Gap, Moment } from "./chart.js" */
/** @import { Child } from "./dom.js" */
/** @import { Caller, Column, Page } from "./parts.js" */

/**
 * One call, or the summary of a hot lock's calls.
 * @typedef {object} CallFields
 * @property {string} name
 * @property {string} token
 * @property {string} note
 * @property {number} count
 * @property {number} asked
 * @property {number | null} granted
 * @property {number} end When it ended, or was last known to last.
 * @property {number} waited
 * @property {number | null} held
 * @property {string} outcome
 * @property {boolean} lost
 * @typedef {Caller & CallFields} Call
 */

/**
 * @typedef {object} Timeline
 * @property {"live" | "files"} source
 * @property {boolean} hasFiles
 * @property {Moment | null} moment What the rest but `chart` is of.
 * @property {number} holds
 * @property {number} waits
 * @property {Gap[]} gaps
 * @property {number} moreGaps
 * @property {Chart} chart
 * @property {Page<Call>} calls
 */

const RANGES = ["1m", "5m", "15m", "1h", "all"];

export const title = () => [parameter("name"), "Timeline"].filter(Boolean).join(" · ");

/** @param {Timeline} timeline */
export function render(timeline) {
  const { moment, calls } = timeline;
  const heading = moment ? `Calls at ${clock(moment.start, moment.length)}` : "Calls, latest first";
  return [
    summary(timeline),
    toolbar(timeline),
    chart(timeline.chart, { url: here({}), moment }),
    calls.total > 0 && html("div.toolbar", {}, html("h2", {}, heading), pager(calls)),
    table("Calls", columns(timeline.chart), calls.rows),
  ];
}

/** @param {Timeline} timeline */
function summary(timeline) {
  const { moment, holds, waits, gaps, moreGaps, chart } = timeline;
  const name = parameter("name");
  const subject = name && [" of ", lockLink(name)];
  const headline = moment
    ? [
        `At ${date(moment.start)} ${clock(moment.start, moment.length)} UTC, `,
        holdersAt(moment.start, timeline, subject),
      ]
    : [count(holds, "hold"), subject, ` in ${span(chart)}`];
  const waiting = !moment ? "had to wait" : waits === 1 ? "was waiting" : "were waiting";
  return verdict(
    gaps.length ? "warning" : "plain",
    headline,
    waits ? `${count(waits, moment ? "caller" : "call")} ${waiting}.` : "No wait is recorded.",
    ...gaps.map(describeGap),
    moreGaps > 0 && `And ${count(moreGaps, "more gap")}.`,
  );
}

/** @param {Chart} chart */
function span({ from, to }) {
  const day = date(from) === date(to) ? "" : `${date(to)} `;
  return `${duration(to - from).replace(/ 00.$/, "")}, up to ${day}${clock(to)} UTC`;
}

/** @param {Gap} gap */
function describeGap({ start, end, reason }) {
  if (end === null) return `After ${clock(start)}, ${reason}.`;
  return `${start ? `From ${clock(start)} to` : "Before"} ${clock(end)}, ${reason}.`;
}

/**
 * @param {number} time
 * @param {Timeline} timeline
 * @param {Child} subject
 */
function holdersAt(time, { holds, gaps, calls }, subject) {
  const [first] = calls.rows;
  if (!holds) return ["no hold", subject, gaps.length ? " is known" : " is recorded"];
  if (calls.rows.some((call) => call.count > 1)) return ["holds", subject, " were only summed up"];
  if (holds > 1 || calls.first > 0) return [`there were ${count(holds, "hold")}`, subject];
  const verb = first.end < time ? " may still have been held by " : " was held by ";
  return [lockLink(first.name), verb, who(first)];
}

/** @param {Timeline} timeline */
function toolbar({ source, hasFiles, moment, chart: { from, to } }) {
  const width = to - from;
  const focus = moment?.start ?? from + width / 2;
  const reset = { from: null, to: null, at: null, last: null, page: null };
  /** @type {(middle: number, width: number) => string} */
  const around = (middle, width) =>
    here({
      ...reset,
      at: parameter("at"),
      from: instant(middle - width / 2),
      to: instant(middle + width / 2),
    });
  const isOpenEnded = !parameter("from") && !parameter("to") && !moment;
  const last = isOpenEnded && (parameter("last") || (source === "live" ? "1m" : "all"));
  /** @type {(text: string, to: string) => Element} */
  const sourceChoice = (text, to) => choice(text, here({ ...reset, source: to }), source === to);
  return html(
    "div.toolbar",
    {},
    parameter("name")
      ? button("All locks", here({ name: null, page: null }), "a")
      : search("Search locks, owners and notes"),
    html("input.moment", {
      name: "at",
      value: parameter("at"),
      placeholder: "Go to a time: 02:15, 10m ago",
      "aria-label": "Go to a time",
      "aria-keyshortcuts": "g",
      autocomplete: "off",
    }),
    html("span.spacer"),
    hasFiles &&
      html("span.buttons", {}, sourceChoice("Files", "files"), sourceChoice("Live", "live")),
    html(
      "span.buttons",
      {},
      RANGES.map((range) => choice(range, here({ ...reset, last: range }), last === range)),
    ),
    html(
      "span.buttons",
      {},
      button("Earlier", around(from, width), "["),
      button("Later", around(to, width), "]"),
      button("Zoom in", around(focus, Math.max(width / 3, 10)), "+"),
      button("Zoom out", around(focus, width * 3), "-"),
    ),
  );
}

/**
 * @param {Chart} chart
 * @returns {Column<Call>[]}
 */
function columns({ from, to }) {
  /** @param {number} time */
  const when = (time) =>
    date(time) === date(to) && date(from) === date(to)
      ? clock(time, 1)
      : `${date(time).slice(5)} ${clock(time, MINUTE - 1)}`;
  return [
    { title: "Asked", style: "time", cell: ({ asked }) => when(asked) },
    { title: "Lock", style: "wide", cell: ({ name }) => lockLink(name) },
    { title: "Owner", style: "widest", cell: who },
    { title: "Waited", style: "number", cell: ({ waited }) => waited > 0 && duration(waited) },
    { title: "Held", style: "number", cell: ({ held }) => held !== null && duration(held) },
    { title: "Token", style: "number.roomy", cell: ({ token }) => token },
    { title: "Outcome", style: "outcome", cell: outcome },
    { title: "Note", style: "quiet.minor", cell: ({ note }) => text(note) },
  ];
}

/** @param {Call} call */
function outcome({ outcome, lost, count }) {
  if (count > 1) return `${number(count)} holds, summed`;
  return html(lost ? "b.lost" : "span", {}, outcome);
}
