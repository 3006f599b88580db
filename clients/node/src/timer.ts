import { clearImmediate, clearTimeout, setImmediate, setTimeout } from "node:timers";
import { now } from "./clock.js";

export const RETRY_PAUSE_MS = 100;
/** How long an answer that is due may take. */
export const GRACE_MS = 1_000;
/** A timer that is later than this shows that the event loop was blocked, or the process paused. */
export const PUNCTUAL_MS = 50;

/** Timers stand still while the machine is suspended, so none runs longer than this. */
const LONGEST_SLEEP_MS = 1_000;
/** An event loop that is always late must still give up. */
const MAX_REPRIEVES = 5;

/**
 * One timer for any number of deadlines. It calls `look`, which acts on those that have passed and
 * returns the next. It also notes how late it comes, because that time is not the sidecar's fault.
 */
export class Timer {
  readonly #look: (time: number) => number;
  #due = Infinity;
  #timeout: NodeJS.Timeout | undefined;
  #immediate: NodeJS.Immediate | undefined;
  #keepsAlive = true;
  #pausedMs = 0;
  #reprieves = 0;
  #reprieveEnd = 0;

  constructor(look: (time: number) => number) {
    this.#look = look;
  }

  /** Has `look` called at `due` or before. */
  wakeBy(due: number): void {
    if (due >= this.#due) return;
    const time = now();
    if (time >= this.#due) return;
    const sleepMs = Math.min(Math.max(due - time, 0), LONGEST_SLEEP_MS);
    this.stop();
    this.#due = time + sleepMs;
    this.#timeout = setTimeout(() => {
      // Timers run before sockets are read, and an immediate after.
      this.#immediate = setImmediate(() => this.#ring());
    }, Math.ceil(sleepMs));
    this.keepAlive(this.#keepsAlive);
  }

  stop(): void {
    this.#due = Infinity;
    clearTimeout(this.#timeout);
    clearImmediate(this.#immediate);
  }

  /** Whether the process has to stay for this timer. */
  keepAlive(keepsAlive: boolean): void {
    this.#keepsAlive = keepsAlive;
    if (keepsAlive) this.#timeout?.ref();
    else this.#timeout?.unref();
  }

  /** Marks the start of a wait for the sidecar, on a clock that leaves out our own pauses. */
  mark(time: number): number {
    return Math.min(time, this.#due) - this.#pausedMs;
  }

  /** When the sidecar will have had `limitMs` since the mark. */
  giveUpAt(mark: number, limitMs: number): number {
    return Math.max(mark + this.#pausedMs + limitMs, this.#reprieveEnd);
  }

  #ring(): void {
    const time = now();
    const lateMs = Math.max(time - this.#due, 0);
    this.#due = Infinity;
    this.#pausedMs += lateMs;
    // The pause may have begun long before the timer was due, even before a request had left.
    if (lateMs <= PUNCTUAL_MS) this.#reprieves = 0;
    else if (this.#reprieves++ < MAX_REPRIEVES) {
      this.#reprieveEnd = Math.max(this.#reprieveEnd, time + Math.min(lateMs, GRACE_MS));
    }
    this.wakeBy(this.#look(time));
  }
}
