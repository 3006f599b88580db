export interface ClientOptions {
  /** How long a call goes on while the sidecar or etcd is out of reach. By default 30 s. */
  patienceMs?: number;
}

export interface CampaignOptions {
  /** How long the hold outlives its last renewal: 100 ms to 24 h, by default 10 s. */
  ttlMs?: number;
  /** Reject with `BusyError` after this long. Zero tries once. By default there is no limit. */
  waitMs?: number;
  /** Free the lock the moment the connection breaks, even if the work goes on. */
  releaseOnDisconnect?: boolean;
  /** Stops the wait. It has no effect after the grant. */
  signal?: AbortSignal;
  /** Called at most once, if the call has to wait. If it throws or rejects, so does the call. */
  onQueued?: (queued: Queued) => unknown;
  /** Names the work that makes this call, in place of the default that `withOwner` describes. */
  owner?: string;
}

/** Who a call is waiting for. */
export interface Queued {
  /** The name that is taken. */
  name: string;
  /** At least this many calls are ahead, holders included. */
  ahead: number;
  /** The `--id` of the sidecar at the front of the queue. Empty for another etcd client. */
  holder: string;
  holderNote: string;
  holderOwner: string;
  /** The limit of a semaphore call ahead that differs from ours, and so excludes us. Or 0. */
  otherLimit: number;
}

export interface LockOptions extends CampaignOptions {
  /** Shown to whoever inspects or waits for the lock. */
  note?: string;
  mode?: "exclusive" | "shared" | "semaphore";
  /** The permits of a semaphore. */
  limit?: number;
  /** Up to 15 more names, taken with the first: all or none. */
  extraNames?: readonly string[];
  /** Re-enter a live hold of this sidecar that has the same key, names, mode and `ttlMs`. */
  reentryKey?: string;
  /** End the hold this long after the grant. */
  maxHoldMs?: number;
  /** Keep the name taken this long after the grant, even past `unlock`. */
  minHoldMs?: number;
  /** Keep the name taken this long after a hold ends without `unlock`. */
  lockDelayMs?: number;
  /** Fill in `Hold.guard`. */
  guard?: boolean;
  /**
   * Trade order between pods for speed: the sidecar passes the lock among its own unfair calls for
   * about 50 ms, with no trip to etcd.
   */
  unfair?: boolean;
}

export interface PartitionsOptions extends Pick<CampaignOptions, "ttlMs" | "onQueued"> {
  /** Abort it to leave the group. */
  signal?: AbortSignal;
  /**
   * Hears of each loss or failure, after which the worker tries again by itself. `partition` is
   * undefined if it concerns the whole worker. By default they go to `process.emitWarning`.
   */
  onError?: (error: unknown, partition: number | undefined) => unknown;
}

/** A partition that this worker owns. */
export interface Partition {
  /** From 0. */
  readonly number: number;
  /** Higher than the token of every earlier owner of the partition. */
  readonly fencingToken: number;
  /** Aborts when the partition has to move or is lost. Reading it checks the clock. */
  readonly signal: AbortSignal;
  /** As `Hold.check`. It still passes after a request to stop, so a last write can use it. */
  check(): void;
}

export type OnceOptions = Pick<
  LockOptions,
  "ttlMs" | "waitMs" | "maxHoldMs" | "signal" | "onQueued" | "owner" | "note"
>;

/** What the work of `once` returns. A string is kept as UTF-8. */
// biome-ignore lint/suspicious/noConfusingVoidType: an async function with no return gives void.
export type Result = string | Uint8Array | void;

/** What `once` gives every caller. */
export interface Outcome {
  /** Whether this call did the work. If not, it was already done. */
  ran: boolean;
  /** What the work returned, whoever did it. */
  result: Uint8Array;
}

/** One that is left out stays as it is. */
export interface Durations {
  /** For this renewal and all later ones. */
  ttlMs?: number;
  /** Keep the name taken this long from now. Zero gives up the rest of an earlier one. */
  minHoldMs?: number;
}

/** A lock that is held, and renewed in the background. Disposing of it unlocks it. */
export interface Hold extends AsyncDisposable {
  /** Higher than the token of every earlier hold of the name. */
  readonly fencingToken: number;
  /** Set if the lock was taken with `guard: true`. */
  readonly guard: Guard | undefined;
  /** Aborts with a `LostError` when the hold is lost. Reading it is as good as `check`. */
  readonly signal: AbortSignal;
  /**
   * Throws `LostError` unless the hold is live. It reads the clock, so a pause or a blocked loop
   * shows. It then blocks, and gives the sidecar up to 500 ms to say whether the hold was renewed.
   */
  check(): void;
  /** Gives the hold new durations, and resolves once etcd has recorded them. */
  extend(durations: Durations): Promise<void>;
  /** Frees the lock. Rejects with `LostError` if the work was not protected to its end. */
  unlock(): Promise<void>;
}

/** The hold of an election's leader. */
export interface Leadership extends Hold {
  /** Changes the leader's value without a new election. */
  proclaim(value: string | Uint8Array): Promise<void>;
  /** Gives up the lead. Another name for `unlock`. */
  resign(): Promise<void>;
}

/** What to compare in your own etcd transaction: each key must still have this revision. */
export interface Guard {
  keys: string[];
  createRevision: number;
}

/** The oldest candidate of an election. */
export interface Leader {
  value: Uint8Array;
  fencingToken: number;
  /** The `--id` of its sidecar. Empty for another etcd client. */
  sidecar: string;
}

/** The state of an election. It is "unsure" while the sidecar or etcd is out of reach. */
export type Observation =
  { state: "led"; leader: Leader } | { state: "vacant" | "unsure"; leader?: undefined };
