import { now } from "../clock.js";
import { Command, Event, type Failure } from "../generated/sidelock/v1/session.js";
import { RETRY_PAUSE_MS, Timer } from "../timer.js";
import { CLOSED, Code, outage } from "../transport/status.js";
import { PATHS, type Stream, type Transport } from "../transport/transport.js";

const PING_MS = 1_000;
/** An unused stream is ended after this, so a client that nobody closes can be collected. */
const IDLE_MS = 10_000;
/** A running sidecar answers within this, if only to say that etcd does not. */
const ANSWER_LIMIT_MS = 5_000;
/** New calls are refused while this much waits to be sent. */
const MAX_UNSENT_BYTES = 64 << 20;

const NOT_READING = outage("the sidecar has not read the last 64 MiB of commands");
const TOO_OLD = "the sidecar is too old for this client, as it has no sessions; upgrade it";

export type Action = Partial<Omit<Command, "id" | "seq">>;

/** The order of commands on a new stream. */
export enum Rank {
  Release,
  Holder,
  Waiter,
}

/** One call of the app, in one of its states. */
export interface Entry {
  readonly id: number;
  readonly rank: Rank;
  /** What to send now: at first, on each new stream, and after `retry`. */
  action(time: number): Action | undefined;
  hear(event: Event): void;
  /** Acts on a deadline that has passed, and returns the next. */
  look(time: number): number;
  onBreak(failure: Failure): void;
  onClose(): void;
}

/** The table of calls, and the stream that carries them. docs/clients/session.md has the rules. */
export class Session {
  readonly timer = new Timer((time) => this.#look(time));
  readonly patienceMs: number;
  /** The limit for an unlock, and the least that a call with `waitMs` gives the sidecar. */
  readonly shortPatienceMs: number;
  /** What `close` has to end, besides the table. */
  readonly onClose = new Set<() => void>();
  /** Goes up whenever a stream breaks. */
  breaks = 0;
  /** The timer's mark of the first ping since the sidecar was last heard. */
  silentSince: number | undefined;
  isClosed = false;

  readonly #table = new Map<number, Entry>();
  readonly #retries = new Map<Entry, number>();
  #lastId = 0;
  #stream: Stream | undefined;
  #isOpen = false;
  #reopenAt = 0;
  #pingAt = 0;
  #usedAt = 0;

  constructor(
    readonly transport: Transport,
    patienceMs: number,
  ) {
    this.patienceMs = Math.min(patienceMs, Number.MAX_SAFE_INTEGER); // Infinity would set no timer.
    this.shortPatienceMs = Math.min(patienceMs, ANSWER_LIMIT_MS);
  }

  /** Why no new call can start. */
  get refusal(): Failure | undefined {
    if (this.isClosed) return CLOSED;
    return (this.#stream?.unsentBytes ?? 0) > MAX_UNSENT_BYTES ? NOT_READING : undefined;
  }

  newId(): number {
    return ++this.#lastId;
  }

  /** Puts the entry in the place of any with its id, and sends its command. */
  start(entry: Entry, time: number): void {
    if (this.#table.size === 0) this.timer.keepAlive(true);
    this.#usedAt = time;
    if (this.#isOpen) this.#sendFor(entry, time);
    this.put(entry, time);
    this.timer.wakeBy(this.#open(time));
  }

  /** The same, for an entry that has nothing to send yet. */
  put(entry: Entry, time: number): void {
    this.#table.set(entry.id, entry);
    this.timer.wakeBy(Math.min(entry.look(time), time + PING_MS));
  }

  remove(entry: Entry): void {
    this.#table.delete(entry.id);
    if (this.#table.size > 0) return;
    this.timer.keepAlive(false);
    if (this.isClosed) this.#shutDown();
  }

  /** Sends the entry's command again in a moment. */
  retry(entry: Entry): void {
    const due = now() + RETRY_PAUSE_MS;
    this.#retries.set(entry, due);
    this.timer.wakeBy(due);
  }

  /** Does nothing between two streams. */
  send(id: number, action: Action, time: number): void {
    if (!this.#isOpen) return;
    const command = { id, seq: Math.floor(time), owner: "", traceparent: "", ...action };
    this.#stream?.write(Command.encode(command).finish());
  }

  pingSoon(): void {
    this.#pingAt = 0;
    this.timer.wakeBy(0);
  }

  close(): void {
    if (this.isClosed) return;
    this.isClosed = true;
    for (const end of this.onClose) end();
    for (const entry of this.#table.values()) entry.onClose();
    if (this.#table.size === 0) this.#shutDown();
    else this.timer.wakeBy(0);
  }

  #look(time: number): number {
    let next = Infinity;
    for (const entry of this.#table.values()) next = Math.min(next, entry.look(time));
    for (const [entry, due] of this.#retries) {
      if (due > time) {
        next = Math.min(next, due);
        break;
      }
      this.#retries.delete(entry);
      if (this.#isOpen && this.#table.get(entry.id) === entry) this.#sendFor(entry, time);
    }
    if (this.#table.size === 0) {
      if (time >= this.#usedAt + IDLE_MS) this.#hangUp();
      return this.#stream ? time + PING_MS : Infinity;
    }
    this.#usedAt = time;
    if (time >= this.#pingAt) {
      this.#pingAt = time + PING_MS;
      this.silentSince ??= this.timer.mark(time);
      this.send(0, { ping: {} }, now());
    }
    return Math.min(next, this.#pingAt, this.#open(time));
  }

  /** Returns when to call it again. */
  #open(time: number): number {
    if (this.#stream || this.#table.size === 0) return Infinity;
    if (time < this.#reopenAt) return this.#reopenAt;
    this.#stream = this.transport.open(PATHS.session, {
      onOpen: () => this.#onOpen(),
      onMessage: (message) => {
        const event = Event.decode(message);
        this.silentSince = undefined;
        this.#table.get(event.id)?.hear(event);
      },
      onEnd: (failure) => this.#onBreak(failure ?? outage("the sidecar ended the session")),
    });
    return Infinity;
  }

  #onOpen(): void {
    this.#isOpen = true;
    this.#retries.clear();
    if (this.silentSince !== undefined) this.pingSoon();
    for (const entry of [...this.#table.values()].sort((a, b) => a.rank - b.rank)) {
      if (this.#table.get(entry.id) === entry) this.#sendFor(entry, now());
    }
  }

  #sendFor(entry: Entry, time: number): void {
    const action = entry.action(time);
    if (action) this.send(entry.id, action, time);
  }

  #onBreak(failure: Failure): void {
    this.#hangUp();
    this.#reopenAt = now() + RETRY_PAUSE_MS;
    const told = failure.code === Code.UNIMPLEMENTED ? { ...failure, message: TOO_OLD } : failure;
    for (const entry of [...this.#table.values()]) entry.onBreak(told);
    if (this.#table.size > 0) this.timer.wakeBy(this.#reopenAt);
  }

  #hangUp(): void {
    this.#stream?.cancel();
    this.#stream = this.silentSince = undefined;
    this.#isOpen = false;
    this.breaks++;
  }

  #shutDown(): void {
    this.timer.stop();
    this.#hangUp();
    this.transport.rest();
  }
}
