// Every lock, the most waited for first.

import { here, parameter } from "./address.js";
import { html, svg } from "./dom.js";
import { lockLink, pager, search, state, table, verdict, who } from "./parts.js";
import { count, dated, duration, number } from "./words.js";

/** @import { Column, Page, Ticket } from "./parts.js" */

/**
 * @typedef {object} Row
 * @property {string} name
 * @property {Ticket | null} holder The oldest ticket. Null if the lock has just been freed.
 * @property {number} holders
 * @property {number} waiters
 * @property {number | null} longestWait
 * @property {number} rate Grants a second.
 * @property {number} waited By all callers together, within `window`.
 */

/**
 * @typedef {object} Locks
 * @property {number} held
 * @property {number} contended
 * @property {number} waiters
 * @property {number} window
 * @property {Row | null} worst The lock with the longest wait.
 * @property {Page<Row>} page
 */

/** The first is the default. */
const SORTS = ["waited", "name", "held", "waiters", "longest", "rate"];

export const title = () => "Locks";

/** @param {Locks} locks */
export function render(locks) {
  const { page } = locks;
  const query = parameter("q");
  const matches = page.total ? count(page.total, "match", "matches") : "No lock matches.";
  return [
    summary(locks),
    html(
      "div.toolbar",
      {},
      search("Search locks, owners, sidecars, notes and tokens"),
      html("span.quiet", { role: "status" }, query && matches),
      pager(page),
    ),
    table("Locks", columns(locks), page.rows),
  ];
}

/** @param {Locks} locks */
function summary({ held, contended, waiters, worst }) {
  if (!held) return verdict("good", "No lock is held");
  if (!worst?.holder) {
    return verdict("good", "Nobody is waiting", `${count(held, "lock is", "locks are")} held.`);
  }
  const { name, holder, longestWait } = worst;
  const locks = held > contended ? `${number(contended)} of ${number(held)} locks` : null;
  return verdict(
    "warning",
    `${count(waiters, "caller waits", "callers wait")} for ${locks ?? count(held, "lock")}`,
    [
      longestWait === null
        ? "One waits for "
        : `The longest wait is ${duration(longestWait)}, for `,
      lockLink(name),
      holder.state === "lingering" ? ", which lingers after " : ", held by ",
      who(holder),
      holder.held !== null && ` for ${duration(holder.held)}`,
      ".",
    ],
  );
}

/**
 * @param {Locks} locks
 * @returns {Column<Row>[]}
 */
function columns({ page, window }) {
  const most = Math.max(window, ...page.rows.map((row) => row.waited));
  const span = duration(window).replace("1m 00s", "1m");
  const recently = `in the last ${span}`;
  return [
    {
      title: "Lock",
      style: "widest.lead",
      sort: sortBy("name", "ascending"),
      cell: ({ name }) => lockLink(name, { leadsRow: true }),
    },
    { title: "Holder", style: "wide", cell: holder },
    {
      title: "Held",
      style: "number",
      sort: sortBy("held"),
      cell: ({ holder }) => typeof holder?.held === "number" && duration(holder.held),
    },
    {
      title: "Waiting",
      style: "number",
      sort: sortBy("waiters"),
      cell: ({ waiters }) => waiters > 0 && html("b.waiting", {}, number(waiters)),
    },
    {
      title: "Longest wait",
      style: "number.roomy",
      sort: sortBy("longest"),
      cell: ({ longestWait }) => longestWait !== null && duration(longestWait),
    },
    {
      title: `Waited in ${span}`,
      style: "number.metered",
      hint: `The time that all callers together waited ${recently}`,
      sort: sortBy("waited"),
      cell: ({ waited }) => waited > 0 && [meter(waited / most), duration(waited)],
    },
    {
      title: "Grants/s",
      style: "number",
      hint: `Grants a second ${recently}`,
      sort: sortBy("rate"),
      cell: ({ rate }) => rate > 0 && number(rate),
    },
    { title: "Mode", style: "mode.quiet", cell: ({ holder }) => holder?.mode },
    { title: "Note", style: "quiet", cell: ({ holder }) => holder?.note },
  ];
}

/**
 * @param {string} key
 * @param {"ascending" | "descending"} natural
 * @returns {Column<Row>["sort"]}
 */
function sortBy(key, natural = "descending") {
  const isChosen = (SORTS.find((it) => it === parameter("sort")) ?? SORTS[0]) === key;
  const isReversed = parameter("reverse") === "true";
  const opposite = natural === "ascending" ? "descending" : "ascending";
  return {
    url: here({ sort: key, reverse: isChosen && !isReversed ? "true" : null, page: null }),
    order: isChosen ? (isReversed ? opposite : natural) : null,
  };
}

/** @param {Row} row */
function holder({ holder, holders }) {
  if (!holder) return html("span.quiet", {}, "free");
  const others = holders > 1 && html("span.tag", {}, `${number(holders)} holders`);
  if (holder.state !== "lingering") return [others && [others, " "], who(holder)];
  return [
    state("lingering"),
    holder.until ? ` until ${dated(holder.until)} UTC` : [" ", who(holder)],
  ];
}

/** @param {number} share */
function meter(share) {
  const bar = svg("rect", { width: `${Math.max(share * 100, 2)}%`, height: "100%", rx: 1 });
  return svg("svg.meter", { "aria-hidden": "true" }, bar);
}
