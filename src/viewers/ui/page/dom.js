// Builds and updates the page. Strings only ever become text nodes, so no name or note is markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Children} Child */
/** @typedef {Child[]} Children */
/** @typedef {Record<string, string | number | false | null | undefined>} Attributes */

/** Characters that reorder text or hide in it, as the command line escapes them. */
const HAZARDS = /[\p{Cc}\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff]/gu;

/** @param {string} text */
export function legible(text) {
  return text.replace(HAZARDS, (hazard) => `\\u{${hazard.charCodeAt(0).toString(16)}}`);
}

/**
 * @param {string} tag With classes, as in `td.number.quiet`.
 * @param {Attributes} [attributes]
 * @param {Children} children
 */
export function html(tag, attributes = {}, ...children) {
  return element("http://www.w3.org/1999/xhtml", tag, attributes, children);
}

/** @type {typeof html} */
export function svg(tag, attributes = {}, ...children) {
  return element("http://www.w3.org/2000/svg", tag, attributes, children);
}

/**
 * @param {string} namespace
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {Children} children
 */
function element(namespace, tag, attributes, children) {
  const [name, ...classes] = tag.split(".");
  const made = document.createElementNS(namespace, name);
  made.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (!isPresent(value)) continue;
    made.setAttribute(key, key === "title" ? legible(String(value)) : String(value));
  }
  made.append(...nodes(children));
  return made;
}

/**
 * @param {Child} child
 * @returns {Node[]}
 */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child instanceof Node) return [child];
  return isPresent(child) ? [new Text(legible(String(child)))] : [];
}

/** @param {unknown} value */
function isPresent(value) {
  return value !== false && value !== null && value !== undefined;
}

/**
 * Makes the page show `children`. What has not changed is left alone, so that typing, selected text
 * and the focus survive a refresh.
 * @param {Children} children
 */
export function show(children) {
  const focused = document.activeElement;
  const target = focused?.getAttribute("data-follow");
  patch(document.body, nodes(children));
  if (!target || (focused?.isConnected && focused.getAttribute("data-follow") === target)) return;
  // The rows have moved, and Enter must still open the one that was chosen.
  const moved = document.querySelector(`[data-follow="${CSS.escape(target)}"]`);
  if (moved instanceof HTMLElement) moved.focus({ preventScroll: true });
}

/**
 * @param {Element} parent
 * @param {Node[]} wanted
 */
function patch(parent, wanted) {
  const present = [...parent.childNodes];
  for (const extra of present.slice(wanted.length)) extra.remove();
  wanted.forEach((node, index) => {
    const old = present.at(index);
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (old instanceof Element && node instanceof Element) update(old, node);
    else if (old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
  });
}

/**
 * @param {Element} old
 * @param {Element} wanted
 */
function update(old, wanted) {
  const keepsTyping =
    old === document.activeElement && old.getAttribute("value") === wanted.getAttribute("value");
  for (const name of old.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (old instanceof HTMLInputElement && !keepsTyping && old.value !== old.defaultValue) {
    old.value = old.defaultValue;
  }
  patch(old, [...wanted.childNodes]);
}
