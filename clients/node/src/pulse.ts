import { Alarm } from "./alarm.js";

const LONGEST_PAUSE_MS = 1_000;

/** Starts a probe, and gives a way to cancel it. Any end of it counts as an answer. */
type Probe = (onEnd: () => void) => () => void;

/**
 * Reveals a frozen sidecar to calls that may rightly hear nothing for hours. HTTP/2 pings would do
 * that by closing the connection, which triggers every `releaseOnDisconnect` on it.
 */
export class Pulse {
  readonly #watchers = new Set<() => void>();
  readonly #probe: Probe;
  readonly #limitMs: number;
  #stopProbing: (() => void) | undefined;

  constructor(probe: Probe, limitMs: number) {
    this.#probe = probe;
    this.#limitMs = limitMs;
  }

  /** Calls `onSilence` whenever a probe has gone unanswered for the limit, until `unwatch`. */
  watch(onSilence: () => void): void {
    if (this.#watchers.size === 0) this.#pause();
    this.#watchers.add(onSilence);
  }

  unwatch(onSilence: () => void): void {
    if (this.#watchers.delete(onSilence) && this.#watchers.size === 0) this.#stopProbing?.();
  }

  #pause(): void {
    const timeout = setTimeout(() => this.#ask(), Math.min(this.#limitMs / 4, LONGEST_PAUSE_MS));
    this.#stopProbing = () => clearTimeout(timeout);
  }

  #ask(): void {
    const finish = () => {
      this.#stopProbing?.();
      this.#pause();
    };
    const giveUp = new Alarm(() => {
      finish();
      for (const onSilence of [...this.#watchers]) onSilence();
    });
    giveUp.set(this.#limitMs);
    const cancel = this.#probe(finish);
    this.#stopProbing = () => {
      giveUp.stop();
      cancel();
    };
  }
}
