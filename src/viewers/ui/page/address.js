// The address holds all that a view shows, so each can be bookmarked, reloaded and sent on.

/** @typedef {Record<string, string | number | null | undefined>} Changes An empty value removes. */

/** @param {string} key */
export function parameter(key) {
  return new URLSearchParams(location.search).get(key) ?? "";
}

/**
 * @param {string} path
 * @param {Changes} parameters
 */
export function address(path, parameters) {
  const given = Object.entries(parameters).filter(([, value]) => (value ?? "") !== "");
  const query = new URLSearchParams(given.map(([key, value]) => [key, String(value)]));
  return given.length ? `${path}?${query}` : path;
}

/**
 * @param {Changes} changes
 * @param {string} [url] What to change, if not the present address.
 */
export function here(changes, url = location.href) {
  const { pathname, searchParams } = new URL(url, location.href);
  return address(pathname, { ...Object.fromEntries(searchParams), ...changes });
}

/**
 * @param {string} url
 * @param {{replace?: boolean}} [options]
 */
export function go(url, { replace = false } = {}) {
  if (replace) history.replaceState(null, "", url);
  else history.pushState(null, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
}
