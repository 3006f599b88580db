// Clicks, typing and keys. All but pausing lead to an address.

import { go, here } from "./address.js";
import { followPointer } from "./chart.js";
import { NO_TIME } from "./timeline.js";

/** How often Enter was pressed in the search: once goes to the first row, and twice opens it. */
let enters = 0;

/** @param {() => void} togglePause */
export function listen(togglePause) {
  addEventListener("pointerdown", followPointer);
  addEventListener("keydown", press);
  // A field keeps what was typed while it has the focus, which Back and Forward must undo.
  addEventListener("popstate", ({ isTrusted }) => {
    enters = 0;
    if (isTrusted && document.activeElement instanceof HTMLInputElement) {
      document.activeElement.blur();
    }
  });
  addEventListener("input", ({ target }) => {
    if (target instanceof HTMLInputElement && target.name === "q") {
      go(here({ q: target.value, page: null }), { replace: true });
    }
  });
  addEventListener("click", (event) => {
    if (!(event.target instanceof Element) || isChord(event) || event.shiftKey) return;
    if (event.target.closest("[name=pause]")) togglePause();
    const url = event.target.closest("a")?.getAttribute("href");
    if (!url) return;
    event.preventDefault();
    go(url);
  });
}

/** @param {KeyboardEvent} event */
function press(event) {
  const { key, target } = event;
  if (isChord(event) || event.isComposing) return;
  const action = target instanceof HTMLInputElement ? inField(target, key) : onPage(key);
  if (!action) return;
  event.preventDefault();
  action();
}

/**
 * @param {HTMLInputElement} field
 * @param {string} key
 */
function inField(field, key) {
  if (key === "Escape") return () => field.blur();
  if (key === "Enter" && field.name === "at") {
    return () => go(here({ ...NO_TIME, at: field.value.trim() }));
  }
  if (key !== "Enter" && key !== "ArrowDown") return null;
  return () => {
    enters = key === "Enter" ? enters + 1 : 1;
    enterRows();
  };
}

/** Acts on Enter, but only once the rows are those of what was typed. */
export function enterRows() {
  if (!enters || document.querySelector("main[aria-busy]")) return;
  const [first, opens] = [document.querySelector("[data-follow]"), enters > 1];
  enters = 0;
  if (!(first instanceof HTMLElement && document.querySelector("input:focus"))) return;
  first.focus();
  if (opens) first.click();
}

/** @param {string} key */
function onPage(key) {
  const isOnRow = document.activeElement?.hasAttribute("data-follow");
  if (key === "j" || (isOnRow && key === "ArrowDown")) return () => moveBy(1);
  if (key === "k" || (isOnRow && key === "ArrowUp")) return () => moveBy(-1);
  const control = document.querySelector(`[aria-keyshortcuts="${CSS.escape(key)}"]`);
  if (control instanceof HTMLInputElement) {
    return () => {
      control.focus();
      control.select();
    };
  }
  return control instanceof HTMLElement ? () => control.click() : null;
}

/** @param {number} step */
function moveBy(step) {
  const rows = [...document.querySelectorAll("[data-follow]")];
  const next = rows[rows.indexOf(document.activeElement ?? document.body) + step];
  if (next instanceof HTMLElement) next.focus();
}

/** @param {KeyboardEvent | MouseEvent} event */
function isChord({ altKey, ctrlKey, metaKey }) {
  return altKey || ctrlKey || metaKey;
}
