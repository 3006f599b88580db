// What several views are made of.

import { address, here, parameter } from "./address.js";
import { html } from "./dom.js";
import { number } from "./words.js";

/** @import { Child, Children } from "./dom.js" */

/**
 * @typedef {object} Caller
 * @property {string} sidecar Empty for another etcd client.
 * @property {string} owner
 */

/**
 * Times are Unix milliseconds, and durations milliseconds.
 * @typedef {object} TicketFields
 * @property {string} token
 * @property {"holding" | "waiting" | "recalled" | "stopping" | "lingering" | "unknown"} state
 * @property {string} stateInFull With what it waits for, or how long it has left.
 * @property {string} mode
 * @property {string} note
 * @property {string} options
 * @property {number | null} held
 * @property {number | null} waited
 * @typedef {Caller & TicketFields} Ticket
 */

/**
 * A part of a long list.
 * @template Row
 * @typedef {{rows: Row[], first: number, size: number, total: number}} Page
 */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Child} cell
 * @property {string} [style] Classes, as in `number.quiet`.
 * @property {string} [hint]
 * @property {{url: string, order: "ascending" | "descending" | null}} [sort]
 */

/**
 * The answer, before any detail.
 * @param {"good" | "plain" | "warning" | "bad"} tone
 * @param {Child} headline
 * @param {Children} details
 */
export function verdict(tone, headline, ...details) {
  const lines = details.filter(Boolean).map((line) => html("p", {}, line));
  return html(`section.verdict.${tone}`, {}, html("h1", {}, headline), lines);
}

/**
 * @template Row
 * @param {string} label
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 */
export function table(label, columns, rows) {
  /** @type {(tag: string, column: Column<Row>) => string} */
  const styled = (tag, { style }) => (style ? `${tag}.${style}` : tag);
  const titles = columns.map((column) => {
    const { title, hint, sort } = column;
    const attributes = { scope: "col", title: hint, "aria-sort": sort?.order };
    const text = sort ? html("a", { href: sort.url }, title) : title;
    return html(styled("th", column), attributes, text);
  });
  /** @param {Row} row */
  const cells = (row) =>
    columns.map((column) =>
      html(styled("td", column), { "data-title": column.title }, column.cell(row) || null),
    );
  const body = rows.map((row) => html("tr", {}, cells(row)));
  const head = html("thead", {}, html("tr", {}, titles));
  return rows.length > 0 && html("table", { "aria-label": label }, head, html("tbody", {}, body));
}

/** @param {Page<unknown>} page */
export function pager({ rows, first, size, total }) {
  const current = Math.floor(first / size) + 1;
  const last = first + rows.length;
  /** @type {(text: string, key: string, page: number, exists: boolean) => Child} */
  const turn = (text, key, page, exists) =>
    button(text, exists ? here({ page: page > 1 ? page : null }) : null, key);
  return (
    total > size &&
    html(
      "nav.pager",
      { "aria-label": "Pages" },
      html("span.quiet", {}, `${number(first + 1)}–${number(last)} of ${number(total)}`),
      html(
        "span.buttons",
        {},
        turn("Previous", ",", current - 1, first > 0),
        turn("Next", ".", current + 1, last < total),
      ),
    )
  );
}

/**
 * @param {string} text
 * @param {string | null} url Null disables it.
 * @param {string} [key]
 */
export function button(text, url, key) {
  const attributes = { href: url, "aria-keyshortcuts": key, title: key && `Key: ${key}` };
  return html("a.button", attributes, text);
}

/**
 * One of several buttons, of which one is in force.
 * @param {string} text
 * @param {string} url
 * @param {boolean} chosen
 */
export function choice(text, url, chosen) {
  return html("a.button", { href: url, "aria-current": chosen && "true" }, text);
}

/** @param {string} placeholder */
export function search(placeholder) {
  return html("input", {
    type: "search",
    name: "q",
    value: parameter("q"),
    placeholder,
    autocomplete: "off",
    spellcheck: "false",
    "aria-label": placeholder,
    "aria-keyshortcuts": "/",
  });
}

/**
 * @param {string} name
 * @param {{leadsRow?: boolean, url?: string}} [options]
 */
export function lockLink(name, { leadsRow = false, url = address("/lock", { name }) } = {}) {
  return html("a.name", { href: url, "data-follow": leadsRow && name }, name);
}

/** @param {Caller} caller */
export function callerText({ sidecar, owner }) {
  return [owner, sidecar || "another etcd client"].filter(Boolean).join(" on ");
}

/** @param {Caller} caller */
export function who(caller) {
  const { sidecar, owner } = caller;
  const parts = owner
    ? [html("bdi", {}, owner), html("span.quiet", {}, " on ", html("bdi", {}, sidecar))]
    : callerText(caller);
  return html("span.who", {}, parts);
}

/** @param {string | undefined} text */
export function note(text) {
  return !!text && html("div.note.quiet", {}, text);
}

/** @param {string} words The first is also its class. */
export function state(words) {
  return html(`span.state.${words.match(/\w+/)}`, {}, words);
}

/** @typedef {{text: string, obstacle: string | null}} Command */

/** @param {Command} command */
export function command({ text, obstacle }) {
  return [html("code.command", {}, text), obstacle && html("b.obstacle", {}, obstacle)];
}
