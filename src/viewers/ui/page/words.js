// Numbers, times and lists in words. Times are in UTC, as the logs have them.

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
const LAST_TIME = Date.UTC(9999, 11, 31);

/** @param {number} value */
export function number(value) {
  return value.toLocaleString("en-US", {
    maximumFractionDigits: value < 1 ? 2 : value < 10 ? 1 : 0,
  });
}

/**
 * @param {number} value
 * @param {string} one
 * @param {string} [many]
 */
export function count(value, one, many = `${one}s`) {
  return `${number(value)} ${value === 1 ? one : many}`;
}

/**
 * In its two largest units. Clocks differ, so less than nothing counts as nothing.
 * @param {number} millis
 */
export function duration(millis) {
  /** @type {(unit: number, per?: number) => number} */
  const whole = (unit, per = Infinity) => Math.floor(Math.max(millis, 0) / unit) % per;
  /** @type {(unit: number, per: number) => string} */
  const rest = (unit, per) => String(whole(unit, per)).padStart(2, "0");
  if (millis < SECOND) return `${whole(1)}ms`;
  if (millis < 10 * SECOND) return `${whole(SECOND)}.${whole(100, 10)}s`;
  if (millis < MINUTE) return `${whole(SECOND)}s`;
  if (millis < HOUR) return `${whole(MINUTE)}m ${rest(SECOND, 60)}s`;
  if (millis < DAY) return `${whole(HOUR)}h ${rest(MINUTE, 60)}m`;
  return `${whole(DAY)}d ${rest(HOUR, 24)}h`;
}

/**
 * As in `2026-03-01T02:15:07.250Z`.
 * @param {number} time
 */
export function instant(time) {
  return new Date(Math.min(Math.max(time, 0), LAST_TIME)).toISOString();
}

/** @param {number} time */
export function date(time) {
  return instant(time).slice(0, 10);
}

/**
 * @param {number} time
 * @param {number} [precision] The least difference that has to show.
 */
export function clock(time, precision = SECOND) {
  return instant(time).slice(11, precision < SECOND ? 23 : precision < MINUTE ? 19 : 16);
}

/**
 * As in `2026-03-01 02:15:07`.
 * @param {number} time
 * @param {number} [precision]
 */
export function dated(time, precision) {
  return `${date(time)} ${clock(time, precision)}`;
}
