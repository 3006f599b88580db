// Who held and who waited over time: live, or from history files.

import { here, parameter } from "./address.js";
import { chart } from "./chart.js";
import { html } from "./dom.js";
import {
  button,
  choice,
  lockLink,
  note,
  pager,
  search,
  state,
  table,
  verdict,
  who,
} from "./parts.js";
import { clock, count, date, dated, duration, instant, number } from "./words.js";

/** @import { Chart, Gap, Moment } from "./chart.js" */
/** @import { Child } from "./dom.js" */
/** @import { Caller, Column, Page } from "./parts.js" */

/**
 * One call, or the summary of a hot lock's calls.
 * @typedef {object} CallFields
 * @property {string} role What it did in the time that was asked about.
 * @property {string} name
 * @property {string} token
 * @property {string} mode
 * @property {string} note
 * @property {number} count
 * @property {number} asked
 * @property {number | null} granted
 * @property {number} end When it was unlocked or lost, or else was last known to last.
 * @property {number | null} latestEnd Until when its work may have gone on, if that is known.
 * @property {number | null} waited
 * @property {number | null} held
 * @property {string} outcome
 * @property {boolean} isSummed
 * @property {boolean} isLost
 * @property {boolean} lasts
 * @typedef {Caller & CallFields} Call
 */

/**
 * @typedef {object} Timeline
 * @property {"live" | "files"} source
 * @property {boolean} hasFiles
 * @property {string[]} [inputs] What each file had.
 * @property {string[]} [warnings] Why the files may mislead.
 * @property {string | null} mistake What was not understood in the address.
 * @property {Moment | null} moment What the rest but `chart` is of.
 * @property {string[] | null} verdict Who held it then.
 * @property {number} holds
 * @property {number} waits
 * @property {number} lost
 * @property {Gap[]} gaps
 * @property {number} moreGaps
 * @property {Chart} chart
 * @property {Page<Call>} calls
 */

/** Takes from an address all that belongs to the time it shows. */
export const NO_TIME = { from: null, to: null, at: null, token: null, last: null, page: null };
const RANGES = ["1m", "5m", "15m", "1h", "all"];

export const title = () => [parameter("name"), "Timeline"].filter(Boolean).join(" · ");

/** @param {Timeline} timeline */
export function render(timeline) {
  const { source, moment, mistake, inputs } = timeline;
  return [
    summary(timeline),
    toolbar(timeline),
    html("div", { role: "alert" }, mistake && html("p.alert", {}, `Not understood: ${mistake}.`)),
    chart(timeline.chart, { url: here({}), isLive: source === "live", moment }),
    lists(timeline),
    inputs && [
      html("div.toolbar", {}, html("h2", {}, "Logs")),
      inputs.map((input) => html("p.quiet", {}, input)),
    ],
  ];
}

/** @param {Timeline} timeline */
function summary(timeline) {
  const { moment, holds, waits, lost, gaps, moreGaps, warnings = [], chart, calls } = timeline;
  const name = parameter("name");
  const chosen = calls.rows.find((call) => call.token === parameter("token"));
  const when = moment && `At ${dated(moment.start, moment.length)} UTC, `;
  const [headline, ...more] = [
    ...(chosen ? [story(chosen, chart)] : []),
    ...(timeline.verdict?.map((sentence) => when + sentence) ?? [
      [count(holds, "hold"), name && [" of ", link(name, timeline)], ` in ${span(chart)}`],
    ]),
  ];
  const losses = html("a.lost", { href: here({ q: "lost", page: null }) }, count(lost, "hold"));
  const waiting = !moment ? "had to wait" : waits === 1 ? "was waiting" : "were waiting";
  return verdict(
    lost ? "bad" : gaps.length || warnings.length ? "warning" : "plain",
    headline,
    ...more.map((sentence) => [sentence, "."]),
    lost > 0 && !moment && [losses, lost === 1 ? " was lost." : " were lost."],
    waits > 0 && `${count(waits, moment ? "caller" : "call")} ${waiting}.`,
    ...warnings.map((warning) => html("b", {}, `Mind that ${warning}.`)),
    ...gaps.map(describeGap),
    moreGaps > 0 && `And ${count(moreGaps, "more gap")}.`,
  );
}

/**
 * @param {Call} call
 * @param {Chart} chart
 */
function story(call, chart) {
  const { name, granted, asked } = call;
  const [verb, start] = granted === null ? [" waited for ", asked] : [" held ", granted];
  const times = [` from ${dated(start, 1)} UTC until `, until(call, chart)];
  return [who(call), verb, html("bdi", {}, name), times, ": ", outcome(call)];
}

/**
 * A lock of the logs may be long gone, and so may the sidecar.
 * @param {string} name
 * @param {Timeline} timeline
 */
function link(name, { source }) {
  const inLogs = here({ name, q: null, token: null, page: null });
  return lockLink(name, source === "files" ? { url: inLogs } : {});
}

/** @param {Chart} chart */
function span({ from, to }) {
  return `${duration(to - from).replace(/ 00.$/, "")}, up to ${dated(to)} UTC`;
}

/** @param {Gap} gap */
function describeGap({ sidecar, start, end, reason }) {
  const cause = `${sidecar ? `${sidecar}: ` : ""}${reason}.`;
  if (start === null) return `Before ${dated(end ?? 0)}, ${cause}`;
  if (end === null) return `After ${dated(start)}, ${cause}`;
  return `From ${dated(start)} to ${dated(end)}, ${cause}`;
}

/** @param {Timeline} timeline */
function toolbar({ source, hasFiles, moment, chart: { from, to } }) {
  const width = to - from;
  const focus = moment?.start ?? from + width / 2;
  /** @type {(middle: number, width: number) => string} */
  const around = (middle, width) =>
    here({
      ...NO_TIME,
      at: parameter("at"),
      token: parameter("token"),
      from: instant(middle - width / 2),
      to: instant(middle + width / 2),
    });
  const isOpenEnded = !parameter("from") && !parameter("to") && !moment;
  const last = isOpenEnded && (parameter("last") || (source === "live" ? "1m" : "all"));
  /** @type {(text: string, to: string) => Element} */
  const sourceChoice = (text, to) => choice(text, here({ ...NO_TIME, source: to }), source === to);
  return html(
    "div.toolbar",
    {},
    parameter("name") !== "" &&
      button("All locks", here({ name: null, token: null, page: null }), "a"),
    search("Search locks, owners, outcomes"),
    html("input.moment", {
      name: "at",
      value: parameter("at"),
      placeholder: `Go to a time: ${source === "live" ? "02:15, 10m ago" : `${date(to)} 02:15`}`,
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
      RANGES.map((range) => choice(range, here({ ...NO_TIME, last: range }), last === range)),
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
 * At a moment, those who waited are listed apart.
 * @param {Timeline} timeline
 */
function lists(timeline) {
  const { moment, calls } = timeline;
  const all = columns(timeline);
  /** @type {(heading: string, titles: string, rows: Call[]) => Child} */
  const list = (heading, titles, rows) => {
    const shown = titles.split(" ").filter((it) => it !== "Lock" || !parameter("name"));
    const chosen = shown.map((title) => ({ title, ...all[title] }));
    const pages = rows[0] === calls.rows[0] && pager(calls);
    const top = html("div.toolbar", {}, html("h2", {}, heading), pages);
    return rows.length > 0 && [top, table(heading, chosen, rows)];
  };
  if (!moment) {
    const heading = `Calls, ${timeline.lost ? "losses" : "latest"} first`;
    return list(heading, "Lock Owner Mode From Until Waited Held Token Outcome", calls.rows);
  }
  const time = clock(moment.start, moment.length);
  const waiters = calls.rows.filter(({ role }) => role === "waited");
  const holders = calls.rows.filter(({ role }) => role !== "waited");
  return [
    list(`Holders at ${time}`, "Lock Owner Then Mode From Until Token Outcome", holders),
    list(`Waiting at ${time}`, "Lock Owner Then Mode Asked Waited Token", waiters),
  ];
}

/**
 * @param {Timeline} timeline
 * @returns {Record<string, Omit<Column<Call>, "title">>}
 */
function columns(timeline) {
  const { chart } = timeline;
  /** @type {(call: Call, time: number, prefix?: string) => Child} */
  const opener = ({ name, token }, time, prefix) => {
    const span = { from: parameter("from"), to: parameter("to") };
    const href = here({ ...NO_TIME, ...span, name, token, at: instant(time) });
    return html("a.name", { href, "data-follow": `${token} ${name}` }, prefix, when(time, chart));
  };
  return {
    Lock: { style: "wide.lead", cell: ({ name }) => link(name, timeline) },
    Owner: { cell: (call) => [who(call), note(call.note)] },
    Then: { style: "outcome", cell: ({ role }) => state(role) },
    Mode: { style: "mode.quiet", cell: ({ mode }) => mode },
    Asked: { style: "time", cell: (call) => opener(call, call.asked) },
    From: {
      style: "time",
      cell: (it) => (it.granted === null ? opener(it, it.asked, "asked ") : opener(it, it.granted)),
    },
    Until: { style: "time", cell: (call) => until(call, chart) },
    Waited: { style: "number", cell: ({ waited }) => !!waited && duration(waited) },
    Held: {
      style: "number",
      cell: (it) => it.held !== null && `${it.latestEnd === it.end ? "" : "≥"}${duration(it.held)}`,
    },
    Token: { style: "number.token", cell: ({ token }) => token },
    Outcome: { style: "outcome", cell: outcome },
  };
}

/**
 * With its date, unless that is the chart's.
 * @param {number} time
 * @param {Chart} chart
 */
function when(time, { from, to }) {
  return [from, to].every((it) => date(it) === date(time)) ? clock(time, 1) : dated(time, 1);
}

/**
 * @param {Call} call
 * @param {Chart} chart
 */
function until({ end, latestEnd, lasts }, chart) {
  if (lasts) return "now";
  if (latestEnd === null) return `${when(end, chart)} or later`;
  if (latestEnd > end) return `${when(end, chart)}, or as late as ${when(latestEnd, chart)}`;
  return when(end, chart);
}

/** @param {Call} call */
function outcome(call) {
  if (call.isSummed) return `${number(call.count)} holds, summed`;
  return html(call.isLost ? "b.lost" : "span", {}, call.outcome);
}
