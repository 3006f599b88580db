// Clicks, typing and keys. All but pausing lead to an address.

import { go, here } from "./address.js";
import { followPointer } from "./chart.js";

/** @param {() => void} togglePause */
export function listen(togglePause) {
  addEventListener("pointerdown", followPointer);
  addEventListener("keydown", press);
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
    return () => go(here({ at: field.value.trim(), from: null, to: null, last: null, page: null }));
  }
  return key === "Enter" || key === "ArrowDown" ? () => moveBy(1) : null;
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
