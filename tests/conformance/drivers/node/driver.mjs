// The Node client's driver. tests/conformance/README.md has the protocol.
import { createInterface } from "node:readline";
import { inspect } from "node:util";
import { BusyError, Client, LostError, UnavailableError } from "sidelock";
import { FakeSidecar } from "sidelock/testing";
import { once, partitions } from "./layers.mjs";

const clients = new Map();
const fakes = new Map();
const cancels = new Map();
const holds = new Map();
const listeners = new Map();

const OPTIONS = {
  ttl: (ms) => ({ ttlMs: Number(ms) }),
  wait: (ms) => ({ waitMs: Number(ms) }),
  release_on_disconnect: () => ({ releaseOnDisconnect: true }),
  note: (note) => ({ note }),
  shared: () => ({ mode: "shared" }),
  semaphore: (limit) => ({ mode: "semaphore", limit: Number(limit) }),
  extra_names: (names) => ({ extraNames: names.split(",") }),
  reentry_key: (reentryKey) => ({ reentryKey }),
  max_hold: (ms) => ({ maxHoldMs: Number(ms) }),
  min_hold: (ms) => ({ minHoldMs: Number(ms) }),
  lock_delay: (ms) => ({ lockDelayMs: Number(ms) }),
  guard: () => ({ guard: true }),
  unfair: () => ({ unfair: true }),
  owner: (owner) => ({ owner }),
  on_queued: (_, say) => ({ onQueued: ({ ahead, holder }) => say("queued", ahead, holder) }),
};

const IS_LOST = {
  check: (hold) => hold.check(),
  aborted: (_, signal) => signal.aborted,
  reason: (_, signal) => signal.reason,
  throwIfAborted: (_, signal) => signal.throwIfAborted(),
};

const FAKE_ACTIONS = {
  busy: (fake, name) => fake.busy(name),
  free: (fake, name) => fake.free(name),
  lose: (fake, name, { cause }) => fake.lose(name, cause),
  is_held: (fake, name) => (fake.isHeld(name) ? "held" : "not_held"),
  advance: (fake, _, { ms }) => fake.advance(Number(ms)),
  unavailable: (fake, _, { on }) => fake.unavailable(on === "1"),
};

function clientFor(addr, patience) {
  const choice = `${addr} ${patience}`;
  if (!clients.has(choice)) {
    clients.set(choice, new Client(addr, { patienceMs: patience && Number(patience) }));
  }
  return clients.get(choice);
}

function fakeCalled(name) {
  if (!fakes.has(name)) fakes.set(name, FakeSidecar.start());
  return fakes.get(name);
}

async function start(id, verb, words, say) {
  const { addr, patience, name, value, way, ...args } = Object.fromEntries(
    words.map((word) => word.split("=")),
  );
  cancels.set(id, new AbortController());
  const fake = args.fake && (await fakeCalled(args.fake));
  const client = fake ? fake.client : clientFor(addr, patience);
  const options = { signal: cancels.get(id).signal };
  for (const [key, text] of Object.entries(args)) Object.assign(options, OPTIONS[key]?.(text, say));

  const untilUnlock = (hold) => {
    say("granted", hold.fencingToken);
    const { signal } = hold;
    signal.addEventListener("abort", () => say("lost", signal.reason.cause));
    const isLost = () => IS_LOST[way ?? "check"](hold, signal);
    return new Promise((unlock) => holds.set(id, { hold, isLost, unlock }));
  };
  const sayState = (state, leader) =>
    leader
      ? say(state, `${Buffer.from(leader.value)}`, leader.fencingToken, leader.sidecar)
      : say(state);

  if (verb === "lock") {
    await client.withLock(name, options, untilUnlock);
    say("ok");
  } else if (verb === "campaign") {
    const lead = await client.campaign(name, value, options);
    await untilUnlock(lead);
    await lead[Symbol.asyncDispose]();
    say("ok");
  } else if (verb === "partitions" || verb === "once") {
    const listen = (listener) => listeners.set(id, listener);
    await { partitions, once }[verb](client, name, args, options, say, listen);
  } else if (verb === "leader") {
    const leader = await client.leader(name);
    sayState(leader ? "led" : "vacant", leader);
  } else if (verb === "check_token") {
    say((await client.check(name, args.token)) ? "held" : "not_held");
  } else if (verb === "observe") {
    for await (const { state, leader } of client.observe(name, options)) sayState(state, leader);
  } else if (verb === "fake") {
    say(FAKE_ACTIONS[args.do](fake, name, args) ?? "ok");
  } else {
    client.close();
    say("ok");
  }
}

async function command({ hold, isLost, unlock }, verb, [value], say) {
  if (verb === "unlock") return unlock();
  if (verb === "guard") return say("guard", hold.guard.createRevision, ...hold.guard.keys);
  if (verb === "show") {
    const shown = inspect(hold, { showHidden: true, depth: 9 }).replaceAll("\n", " ");
    return say("shown", shown, JSON.stringify(hold));
  }
  if (verb === "proclaim") await hold.proclaim(value);
  if (verb === "extend") {
    const [key, ms] = value.split("=");
    await hold.extend(OPTIONS[key](ms));
  }
  say(isLost() ? "was_lost" : "ok");
}

function outcome(error) {
  if (error instanceof BusyError) return "busy";
  if (error instanceof LostError) return "was_lost";
  if (error instanceof UnavailableError) return "unavailable";
  return error.name === "AbortError" ? "cancelled" : "refused";
}

for await (const line of createInterface({ input: process.stdin })) {
  const [id, verb, ...words] = line.split(" ");
  const say = (...answer) => console.log([id, ...answer].join(" "));
  const report = (error) => say(outcome(error), error.message);
  if (verb === "cancel") cancels.get(id).abort();
  else if (listeners.has(id)) listeners.get(id)(verb, ...words);
  else if (holds.has(id)) command(holds.get(id), verb, words, say).catch(report);
  else start(id, verb, words, say).catch(report);
}
process.exit();
