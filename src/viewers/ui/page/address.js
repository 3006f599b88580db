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

/** @param {Changes} changes */
export function here(changes) {
  const present = Object.fromEntries(new URLSearchParams(location.search));
  return address(location.pathname, { ...present, ...changes });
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
