// Every lock, those that are in the way of others first.

import { here, parameter } from "./address.js";
import { html, svg } from "./dom.js";
import { lockLink, note, pager, search, state, table, verdict, who } from "./parts.js";
import { count, duration, number } from "./words.js";

/** @import { Column, Page, Ticket } from "./parts.js" */

/**
 * @typedef {object} Row
 * @property {string} name
 * @property {Ticket | null} front Its oldest holder, or else the waiter that has reserved it.
 * @property {number} holders
 * @property {number} waiters
 * @property {number} behind How many calls wait for it in all, if it is the root of their waits.
 * @property {string | null} root Another lock, if the waits for this one lead there.
 * @property {number | null} longestWait
 * @property {number} rate Grants a second.
 * @property {number} waited By all callers together, within `window`.
 */

/**
 * @typedef {object} Locks
 * @property {number} taken
 * @property {number} contended
 * @property {number} waiters
 * @property {number} window
 * @property {Row | null} worst The root that has stalled others the most.
 * @property {boolean} hasUnfair
 * @property {boolean} hasGap
 * @property {Page<Row>} page
 */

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
function summary({ taken, contended, waiters, worst, hasUnfair, hasGap }) {
  const caveats = [
    hasUnfair && "Unfair calls that wait inside their sidecars are not counted.",
    hasGap && "Some changes were missed, so the rates and the times waited are not exact.",
  ];
  if (!taken) return verdict("good", "No lock is held", ...caveats);
  if (!waiters) {
    const held = `${count(taken, "lock is", "locks are")} taken.`;
    return verdict("good", "Nobody is waiting", held, ...caveats);
  }
  const share = taken > contended ? `${number(contended)} of ` : "";
  const blocked = worst && `${count(worst.behind, "call waits", "calls wait")} behind `;
  return verdict(
    "warning",
    `${count(waiters, "caller waits", "callers wait")} for ${share}${count(taken, "lock")}`,
    worst && [blocked, lockLink(worst.name), ": ", holder(worst), "."],
    ...caveats,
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
    { title: "Holder", cell: (row) => [holder(row), note(row.front?.note), consequence(row)] },
    {
      title: "Held",
      style: "number",
      sort: sortBy("held"),
      cell: ({ front }) => typeof front?.held === "number" && duration(front.held),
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
    { title: "Mode", style: "mode.quiet", cell: ({ front }) => front?.mode },
  ];
}

/**
 * @param {string} key
 * @param {"ascending" | "descending"} natural
 * @returns {Column<Row>["sort"]}
 */
function sortBy(key, natural = "descending") {
  const isChosen = parameter("sort") === key;
  const isReversed = parameter("reverse") === "true";
  const opposite = natural === "ascending" ? "descending" : "ascending";
  return {
    url: here({ sort: key, reverse: isChosen && !isReversed ? "true" : null, page: null }),
    order: isChosen ? (isReversed ? opposite : natural) : null,
  };
}

/** @param {Row} row */
function holder({ front, holders }) {
  if (!front) return html("span.quiet", {}, "free");
  if (front.state === "waiting") return ["nobody; ", who(front), " is ", state(front.stateInFull)];
  const others = holders > 1 && [html("span.tag", {}, `${number(holders)} holders`), " "];
  return [others, who(front), front.state !== "holding" && [" ", state(front.stateInFull)]];
}

/** @param {Row} row */
function consequence({ behind, waiters, root }) {
  if (root) return html("div.quiet", {}, "waits lead to ", lockLink(root));
  return behind > waiters && html("div", {}, html("b.lost", {}, `blocks ${count(behind, "call")}`));
}

/** @param {number} share */
function meter(share) {
  const bar = svg("rect", { width: `${Math.max(share * 100, 2)}%`, height: "100%", rx: 1 });
  return svg("svg.meter", { "aria-hidden": "true" }, bar);
}
