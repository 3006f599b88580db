// Each deadlock as a ring of owners and locks, and in words.

import { address } from "./address.js";
import { html, svg } from "./dom.js";
import { callerText, command, lockLink, verdict, who } from "./parts.js";
import { count, duration } from "./words.js";

/** @import { Command, Ticket } from "./parts.js" */

/** @typedef {{name: string, waiter: Ticket, blocker: Ticket}} Wait */
/**
 * @typedef {object} Cycle
 * @property {Wait[]} waits Each blocker's owner is the next wait's waiter, or a parent of it.
 * @property {number} victim The index of the wait that `command` ends.
 * @property {boolean} isForced
 * @property {Command} command
 */
/** @typedef {{cycles: Cycle[], isSearched: boolean}} Deadlocks */
/** @typedef {{x: number, y: number}} Point */

const BOX = { width: 184, height: 44 };
const MOST_LETTERS = 24;

export const title = () => "Deadlocks";

/** @param {Deadlocks} deadlocks */
export function render({ cycles, isSearched }) {
  if (!cycles.length && !isSearched) {
    const why =
      "Some owners wait while others wait for them, and the sidecar has not searched that.";
    return verdict("warning", "It is unknown whether there is a deadlock", why);
  }
  if (!cycles.length) {
    return verdict(
      "good",
      "No deadlock",
      "No owners wait for each other in a cycle. Unfair calls, and those without an owner, are not seen.",
    );
  }
  return [
    verdict(
      "bad",
      cycles.length > 1 ? count(cycles.length, "deadlock") : headline(cycles[0]),
      "Each owner waits for the next, so none can go on until one gives up. " +
        "To prevent it, take the locks in one call, or always in the same order.",
    ),
    cycles.map((cycle) => html("section.cycle", {}, graph(cycle.waits), steps(cycle))),
  ];
}

/** @param {Cycle} cycle */
export function headline({ waits }) {
  const names = [...new Set(waits.map((wait) => wait.name))].map((name) => lockLink(name));
  const list = names.map((name, i) => [i > 0 && (i < names.length - 1 ? ", " : " and "), name]);
  return [`${count(waits.length, "owner is", "owners are")} deadlocked on `, list];
}

/** @param {Cycle} cycle */
function steps(cycle) {
  const items = cycle.waits.map(({ name, waiter, blocker }) =>
    html(
      "li",
      {},
      who(waiter),
      waiter.waited === null ? " waits for " : ` has waited ${duration(waiter.waited)} for `,
      lockLink(name),
      blocker.state === "waiting" ? ", queued behind " : ", held by ",
      who(blocker),
      ` (token\u00a0${blocker.token}).`,
    ),
  );
  const ifGranted = cycle.isForced
    ? "it loses its lock by force, so run this only while the cycle is shown"
    : "it is told to stop, and keeps its lock until it has or its validity ends";
  return html(
    "div",
    {},
    html("ul", {}, items),
    html(
      "p",
      {},
      "One command breaks it, by ending the wait of ",
      who(cycle.waits[cycle.victim].waiter),
      ":",
    ),
    html("p", {}, command(cycle.command)),
    html("p.quiet", {}, `Should that call be granted first, ${ifGranted}.`),
  );
}

/** @param {Wait[]} cycle */
function graph(cycle) {
  const places = cycle.length * 2;
  const radius = { x: Math.max(190, places * 40), y: Math.max(100, places * 24) };
  /** @param {number} place */
  const point = (place) => {
    const angle = (place / places) * 2 * Math.PI;
    return { x: -radius.x * Math.cos(angle), y: -radius.y * Math.sin(angle) };
  };
  const shapes = cycle.map(({ name, waiter, blocker }, index) => {
    const [owner, lock, next] = [0, 1, 2].map((step) => point(index * 2 + step));
    const link = { href: address("/lock", { name }) };
    const isParent = blocker.owner !== cycle[(index + 1) % cycle.length].waiter.owner;
    const via = isParent ? " a parent of" : "";
    return [
      arrow("wait", owner, lock, "waits for"),
      blocker.state === "waiting"
        ? arrow("wait", lock, next, `goes first to${via}`)
        : arrow("hold", lock, next, `held by${via}`),
      box("owner", owner, callerText(waiter), waiter.owner, waiter.sidecar),
      svg("a", link, box("lock", lock, name, name, `token ${blocker.token}`)),
    ];
  });
  const [width, height] = [2 * radius.x + BOX.width + 8, 2 * radius.y + BOX.height + 8];
  const viewBox = `${-width / 2} ${-height / 2} ${width} ${height}`;
  return svg("svg.graph", { viewBox, width, role: "group", "aria-label": "The cycle" }, shapes);
}

/**
 * @param {"owner" | "lock"} kind
 * @param {Point} centre
 * @param {string} full
 * @param {string} first
 * @param {string} second
 */
function box(kind, { x, y }, full, first, second) {
  const corner = { x: x - BOX.width / 2, y: y - BOX.height / 2 };
  return svg(
    `g.${kind}`,
    {},
    svg("title", {}, full),
    svg("rect", { ...corner, ...BOX, rx: kind === "owner" ? BOX.height / 2 : 4 }),
    svg("text.first", { x, y: y - 3 }, shorten(first)),
    svg("text.second", { x, y: y + 13 }, shorten(second)),
  );
}

/**
 * From the edge of one box to the edge of another.
 * @param {"wait" | "hold"} kind
 * @param {Point} from
 * @param {Point} to
 * @param {string} label
 */
function arrow(kind, from, to, label) {
  const [dx, dy] = [to.x - from.x, to.y - from.y];
  const inside = Math.min((BOX.width / 2 + 4) / Math.abs(dx), (BOX.height / 2 + 4) / Math.abs(dy));
  const [x1, y1] = [from.x + dx * inside, from.y + dy * inside];
  const [x2, y2] = [to.x - dx * inside, to.y - dy * inside];
  const transform = `translate(${x2} ${y2}) rotate(${(Math.atan2(dy, dx) * 180) / Math.PI})`;
  return svg(
    `g.arrow.${kind}`,
    {},
    svg("line", { x1, y1, x2, y2 }),
    svg("path", { d: "M1 0 l-10 -5 v10 z", transform }),
    svg("text", { x: (x1 + x2) / 2, y: (y1 + y2) / 2 + 4 }, label),
  );
}

/**
 * Keeps both ends, where names and ids tend to differ.
 * @param {string} text
 */
function shorten(text) {
  const letters = [...text];
  if (letters.length <= MOST_LETTERS) return text;
  return [...letters.slice(0, MOST_LETTERS / 2), "…", ...letters.slice(1 - MOST_LETTERS / 2)];
}
