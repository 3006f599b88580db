// Keeps asking the command for one of its answers, and knows how old that is.

import { SECOND } from "./words.js";

/**
 * Times are Unix milliseconds by the command's clock, which the browser's need not match.
 * @template T
 * @typedef {object} Reading
 * @property {T | null} value The last good one. Null until there is one.
 * @property {number} at When it was read.
 * @property {number | null} due When a newer one should have come. Null if it never changes.
 * @property {number} now
 * @property {string | null} error Why the last read failed.
 * @property {boolean} [isBehind] Whether `value` answers an earlier question than the last.
 */

const PERIOD = SECOND;
const ANSWER_LIMIT = 15 * SECOND;
/** A slow answer was hard work for someone, so the pause after it is this many times as long. */
const REST = 4;

/** @template T */
export class Feed {
  /** @type {Reading<T>} */
  #reading = { value: null, at: 0, due: Infinity, now: 0, error: null };
  #heardAt = performance.now();
  #asking = new AbortController();
  #asked = "";
  #answered = "";
  #onChange;

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
  }

  /** @returns {Reading<T>} */
  get reading() {
    const now = this.#reading.now + performance.now() - this.#heardAt;
    return { ...this.#reading, now, isBehind: this.#asked !== this.#answered };
  }

  stop() {
    this.#asking.abort();
  }

  /**
   * @param {string} url
   * @param {boolean} repeat
   */
  async follow(url, repeat) {
    this.stop();
    this.#asked = url;
    this.#asking = new AbortController();
    const { signal } = this.#asking;
    do {
      const started = performance.now();
      const reading = await this.#ask(url, signal);
      if (signal.aborted) return;
      const took = performance.now() - started;
      const rest = Math.max(PERIOD, reading.error ? 0 : Math.min(REST * took, ANSWER_LIMIT));
      this.#reading = reading;
      if (!reading.error && reading.due !== null) reading.due += rest;
      this.#heardAt = performance.now();
      this.#onChange();
      if (reading.due === null && !reading.error) return;
      await new Promise((resolve) => setTimeout(resolve, rest));
    } while (repeat && !signal.aborted);
  }

  /**
   * @param {string} url
   * @param {AbortSignal} stopped
   * @returns {Promise<Reading<T>>}
   */
  async #ask(url, stopped) {
    const signal = AbortSignal.any([stopped, AbortSignal.timeout(ANSWER_LIMIT)]);
    /** @type {(error: string | null) => Reading<T>} */
    const failure = (error) => ({ ...this.reading, error });
    try {
      const response = await fetch(url, { signal });
      if (!response.ok) return failure(await response.text());
      /** @type {Reading<T>} */
      const reading = await response.json();
      if (!reading.value) return failure(reading.error);
      this.#answered = url;
      return reading;
    } catch {
      return failure(
        "sidelock ui does not answer: it has stopped, or the port-forward has dropped",
      );
    }
  }
}
