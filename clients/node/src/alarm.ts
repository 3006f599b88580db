import { uptime } from "./uptime.js";

/** How long an answer that is due may take. */
export const GRACE_MS = 1_000;
/** A timer that is later than this shows that the event loop was blocked, or the process paused. */
export const PUNCTUAL_MS = 50;

const LONGEST_TIMER_MS = 2 ** 31 - 1;
const MAX_REPRIEVES = 5;

/** Calls back no earlier than a moment of `uptime()`, and says how much later. */
export class Timer {
  readonly #callback: (lateMs: number) => void;
  #timeout: NodeJS.Timeout | undefined;

  constructor(callback: (lateMs: number) => void) {
    this.#callback = callback;
  }

  setAt(due: number): void {
    this.stop();
    this.#timeout = setTimeout(
      () => {
        const lateMs = uptime() - due;
        if (lateMs < 0) this.setAt(due);
        else this.#callback(lateMs);
      },
      // Node keeps one list of timers for each whole delay.
      Math.ceil(Math.max(1, Math.min(due - uptime(), LONGEST_TIMER_MS))),
    );
  }

  stop(): void {
    clearTimeout(this.#timeout);
  }
}

/**
 * Rings when the sidecar has had its time. Time in which the event loop did not run is not the
 * sidecar's, so an alarm that comes due late first gives it a little more.
 */
export class Alarm {
  readonly #timer: Timer;
  #reprieves = 0;

  constructor(ring: () => void) {
    this.#timer = new Timer((lateMs) => {
      if (lateMs <= PUNCTUAL_MS || this.#reprieves++ >= MAX_REPRIEVES) ring();
      else this.#timer.setAt(uptime() + Math.min(lateMs, GRACE_MS));
    });
  }

  set(afterMs: number): void {
    this.#reprieves = 0;
    this.#timer.setAt(uptime() + afterMs);
  }

  stop(): void {
    this.#timer.stop();
  }
}
