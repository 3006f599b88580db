import { newDurations } from "./requests.js";
import { extend } from "./session/extending.js";
import type { Holding } from "./session/holding.js";
import { checkOnRead } from "./signal.js";
import type { Durations, Guard, Hold } from "./types.js";

/** What the app sees of a hold. The handle stays in a private field, which no log shows. */
export class AppHold implements Hold {
  readonly fencingToken: number;
  readonly guard: Guard | undefined;
  readonly #holding: Holding;
  /** Made on demand, as it is costly. */
  #signal: AbortSignal | undefined;
  #unlocking: Promise<void> | undefined;

  constructor(holding: Holding) {
    this.fencingToken = holding.grant.fencingToken;
    this.guard = holding.grant.guard;
    this.#holding = holding;
  }

  get signal(): AbortSignal {
    if (!this.#signal) {
      const controller = new AbortController();
      this.#signal = controller.signal;
      checkOnRead(controller.signal, () => this.#holding.settle());
      this.#holding.onLoss = (loss) => controller.abort(loss);
      if (this.#holding.loss) controller.abort(this.#holding.loss);
    }
    return this.#signal;
  }

  check(): void {
    this.#holding.check();
  }

  async extend(durations: Durations): Promise<void> {
    await extend(this.#holding, newDurations(durations));
  }

  unlock(): Promise<void> {
    this.#unlocking ??= this.#holding.release();
    return this.#unlocking;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.unlock();
  }
}
