// One lock: who holds it, who waits, and its last minute.

import { address, parameter } from "./address.js";
import { chart } from "./chart.js";
import { html } from "./dom.js";
import { button, pager, releaseCommand, state, table, verdict, who } from "./parts.js";
import { count, dated, duration, number } from "./words.js";

/** @import { Chart } from "./chart.js" */
/** @import { Row } from "./locks.js" */
/** @import { Column, Page, Ticket } from "./parts.js" */

/** @typedef {{lock: Row, limitsDisagree: boolean, queue: Page<Ticket>, chart: Chart}} Lock */

/** @type {Column<Ticket>[]} */
const COLUMNS = [
  { title: "State", style: "mode", cell: (it) => state(it.recalled ? "recalled" : it.state) },
  { title: "Owner", style: "wide", cell: who },
  { title: "Held", style: "number", cell: ({ held }) => held !== null && duration(held) },
  { title: "Waited", style: "number", cell: ({ waited }) => !!waited && duration(waited) },
  { title: "Token", style: "number.token", cell: ({ token }) => token },
  { title: "Mode", style: "mode.quiet", cell: ({ mode }) => mode },
  { title: "Options", style: "quiet", cell: ({ options }) => options },
  { title: "Note", style: "quiet", cell: ({ note }) => note },
];

export const title = () => parameter("name");

/** @param {Lock} view */
export function render(view) {
  const { name, holder } = view.lock;
  const timeline = address("/timeline", { name, source: "live" });
  return [
    summary(view),
    html("div.toolbar", {}, html("h2", {}, "Recently"), button("Open the timeline", timeline, "t")),
    chart(view.chart, { url: timeline, isLive: true }),
    holder && [
      html("div.toolbar", {}, html("h2", {}, "Queue"), pager(view.queue)),
      table("Queue", COLUMNS, view.queue.rows),
      html(
        "p.advice",
        {},
        holder.recallable
          ? "To tell the first holder to stop, and free the lock once it has: "
          : "To remove the first ticket by force, even if its holder is still working: ",
        releaseCommand(name, holder),
      ),
    ],
  ];
}

/** @param {Lock} view */
function summary({ lock, limitsDisagree }) {
  const { holder, waiters, longestWait, rate } = lock;
  const name = html("bdi.name", {}, lock.name);
  const calls = rate > 0 && ` It is granted ${count(rate, "time")} a second.`;
  if (!holder) return verdict("good", [name, " is free"], calls);
  const isUnfair = holder.mode === "unfair";
  const longest = longestWait === null ? "" : `, the longest for ${duration(longestWait)}`;
  const waiting = `${count(waiters, "caller waits", "callers wait")}${longest}.`;
  return verdict(
    waiters ? "warning" : "plain",
    [name, holding(holder, lock.holders)],
    [waiters ? waiting : `${isUnfair ? "No other ticket" : "Nobody"} is waiting.`, calls],
    isUnfair && "Its ticket serves several unfair calls in turn, and those are not shown.",
    holder.state === "lingering" && "Its hold is over, and min_hold or lock_delay keeps it taken.",
    limitsDisagree &&
      html("b", {}, "These callers disagree on the semaphore's limit, so they exclude each other."),
  );
}

/**
 * @param {Ticket} holder
 * @param {number} holders
 */
function holding(holder, holders) {
  const { held, until } = holder;
  if (holders > 1) return ` has ${number(holders)} holders`;
  if (holder.state === "lingering") {
    return [" lingers", until !== null && ` until ${dated(until)} UTC`];
  }
  return [" is held by ", who(holder), held !== null && `, for ${duration(held)}`];
}
