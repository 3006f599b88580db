// One lock: who holds it, who waits, and its last minute.

import { address, parameter } from "./address.js";
import { chart } from "./chart.js";
import { html } from "./dom.js";
import { button, command, lockLink, note, pager, state, table, verdict, who } from "./parts.js";
import { count, duration, number } from "./words.js";

/** @import { Chart } from "./chart.js" */
/** @import { Row } from "./locks.js" */
/** @import { Column, Command, Page, Ticket } from "./parts.js" */

/**
 * @typedef {object} Lock
 * @property {Row} lock
 * @property {string[]} why What `sidelock why` says.
 * @property {Command | null} command What its last sentence announces.
 * @property {boolean} limitsDisagree
 * @property {Page<Ticket>} queue
 * @property {Chart} chart
 */

const VERBS = {
  holding: " is held by ",
  waiting: " has no holder, and is reserved by ",
  recalled: " may still be in use, though recalled from ",
  stopping: " may still be in use, though lost by ",
  lingering: " lingers after ",
  unknown: " is taken by ",
};

/** @type {Column<Ticket>[]} */
const COLUMNS = [
  { title: "State", style: "wide.lead", cell: ({ stateInFull }) => state(stateInFull) },
  { title: "Owner", cell: (ticket) => [who(ticket), note(ticket.note)] },
  { title: "Held", style: "number", cell: ({ held }) => held !== null && duration(held) },
  { title: "Waited", style: "number", cell: ({ waited }) => !!waited && duration(waited) },
  { title: "Token", style: "number.token", cell: ({ token }) => token },
  { title: "Mode", style: "mode.quiet", cell: ({ mode }) => mode },
  { title: "Options", style: "wide.quiet", cell: ({ options }) => options },
];

export const title = () => parameter("name");

/** @param {Lock} view */
export function render(view) {
  const { name, front } = view.lock;
  const timeline = address("/timeline", { name, source: "live" });
  return [
    summary(view),
    html("div.toolbar", {}, html("h2", {}, "Recently"), button("Open the timeline", timeline, "t")),
    chart(view.chart, { url: timeline, isLive: true }),
    front && [
      html("div.toolbar", {}, html("h2", {}, "Queue"), pager(view.queue)),
      table("Queue", COLUMNS, view.queue.rows),
    ],
  ];
}

/** @param {Lock} view */
function summary(view) {
  const { front, holders, waiters, root, rate } = view.lock;
  const name = html("bdi.name", {}, view.lock.name);
  const grants = rate > 0 && `It is granted ${count(rate, "time")} a second.`;
  if (!front) return verdict("good", [name, " is free"], grants);
  const disagreement =
    "These callers disagree on the semaphore's limit, so they exclude each other.";
  return verdict(
    waiters ? "warning" : "plain",
    [name, holders > 1 ? ` has ${number(holders)} holders` : [VERBS[front.state], who(front)]],
    root && ["The waits lead to ", lockLink(root), "."],
    view.limitsDisagree && html("b", {}, disagreement),
    ...view.why,
    view.command && command(view.command),
  );
}
