"""What the two Python drivers share. tests/conformance/README.md has the protocol."""

import os
import threading
from contextlib import contextmanager
from functools import cache

import sidelock
from sidelock.testing import FakeSidecar

OUTCOMES = {
    sidelock.BusyError: "busy",
    sidelock.LostError: "was_lost",
    sidelock.UnavailableError: "unavailable",
    sidelock.SidelockError: "refused",
    ValueError: "refused",
}
IS_LOST = {
    "check": lambda hold: hold.check(),
    "is_set": lambda hold: hold.lost.is_set(),
    "wait": lambda hold: hold.lost.wait(0),
}
_making_fakes = threading.Lock()


class WorkFailed(Exception):
    pass


def say(*words):
    os.write(1, (" ".join(map(str, words)) + "\n").encode())


@contextmanager
def reporting(call):
    try:
        yield
    except tuple(OUTCOMES) as error:
        say(call, OUTCOMES[type(error)], error)
    except WorkFailed:
        say(call, "failed")


def parse(call, words):
    """The client's address and patience, the name, and the options."""
    args = dict(word.split("=", 1) for word in words)
    address, name = args.pop("addr", None), args.pop("name", "")
    patience = int(args.pop("patience")) / 1000 if "patience" in args else None
    if "fake" in args:
        address, patience = fake_called(args.pop("fake")).address, 0.5
    if "on_queued" in args:
        args["on_queued"] = lambda queued: say(call, "queued", queued.ahead, queued.holder)
    for key in args.keys() & {"keep", "ttl", "wait", "max_hold", "min_hold", "lock_delay"}:
        args[key] = int(args[key]) / 1000
    for key in args.keys() & {"guard", "unfair", "release_on_disconnect"}:
        args[key] = True
    if "extra_names" in args:
        args["extra_names"] = args["extra_names"].split(",")
    if args.pop("shared", None):
        args["mode"] = "shared"
    if limit := args.pop("semaphore", None):
        args.update(mode="semaphore", limit=int(limit))
    return address, patience, name, args


def fake_called(name):
    with _making_fakes:
        return _make_fake(name)


@cache
def _make_fake(_name):
    return FakeSidecar()


def steer_fake(call, words):
    args = dict(word.split("=", 1) for word in words)
    fake, name, action = fake_called(args["fake"]), args["name"], args["do"]
    if action == "is_held":
        return say(call, "held" if fake.is_held(name) else "not_held")
    if action == "lose":
        fake.lose(name, args["cause"])
    elif action == "advance":
        fake.advance(int(args["ms"]) / 1000)
    elif action == "unavailable":
        fake.unavailable(args["on"] == "1")
    else:
        {"busy": fake.busy, "free": fake.free}[action](name)
    say(call, "ok")


def say_lost(call, hold, error):
    say(call, "lost" if hold.lost.is_set() else "lost_without_its_event", error.cause)


def say_state(call, state, leader):
    details = (leader.value.decode(), leader.fencing_token, leader.sidecar) if leader else ()
    say(call, state or ("led" if leader else "vacant"), *details)


def say_outcome(call, outcome):
    say(call, "ran" if outcome.ran else "done", outcome.result.decode())


def end_work(verb, word=""):
    """Does as `fail`, `end`, `return` or `return_bytes` says."""
    if verb == "fail":
        raise WorkFailed
    return b"x" * int(word) if verb == "return_bytes" else word


def answer(call, hold, verb, way):
    if verb == "show":
        say(call, "shown", repr(hold), vars(hold))
    elif verb == "guard":
        say(call, "guard", hold.guard.create_revision, *hold.guard.keys)
    else:
        say(call, "was_lost" if IS_LOST[way](hold) else "ok")
