"""Every way to ask "do I still hold it?", as the first thing that an app does after a pause."""

import os
import signal
import subprocess

import pytest

from driver import CLIENTS, command_of
from machine import Machine
from servers import CLEAN_ENV, setting

TTL = 1500
LOST = 76
WAYS = {
    "go": ["Hold.Err", "ctx.Err", "ctx.Done", "ctx.Cause", "ctx.derive"],
    "python": ["check", "is_set", "wait"],
    "python-async": ["check", "is_set"],
    "node": ["check", "aborted", "reason", "throwIfAborted"],
    "java": ["check", "isDone", "getNow", "get"],
    "rust": ["protect", "valid_for", "lost"],
}


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def hold_for_each_way(app, client, **options):
    """One check must not do the noticing for another, so each has a hold of its own."""
    kinds = {"lock": ("lock", {}), "lead": ("campaign", {"value": "v"})}
    if client == "go":
        kinds["WithLock"] = "lock", {"with_lock": True}
    calls = {
        f"{kind}-{way}": app.start(verb, f"{kind}-{way}", way=way, ttl=TTL, **extra, **options)
        for kind, (verb, extra) in kinds.items()
        for way in WAYS[client]
    }
    return {name: call.granted() for name, call in calls.items()}


def ask(holds):
    for hold in holds.values():
        hold.send("check")


def passed(holds):
    def answer(hold):
        word = hold.next()[0]
        return answer(hold) if word == "lost" else word

    answers = {name: answer(hold) for name, hold in holds.items()}
    assert set(answers.values()) <= {"ok", "was_lost"}, answers
    return [name for name, word in answers.items() if word == "ok"]


def test_no_check_passes_once_the_lock_is_free_for_a_rival(app, client, sidecar):
    holds = hold_for_each_way(app, client)

    # The app thaws first, so that no word of the loss can reach it.
    with sidecar.frozen():
        with app.frozen():
            ask(holds)
            for name in holds:
                sidecar.wait_for_tickets(name, 0)

        assert passed(holds) == []
    for hold in holds.values():
        hold.send("unlock")


def test_a_pause_that_the_sidecar_renewed_through_costs_no_lock(app, client, sidecar, relay):
    holds = hold_for_each_way(app, client, addr=relay.address)
    unasked = app.hold("unasked", ttl=TTL, addr=relay.address)

    with app.frozen():
        ask(holds)
        relay.wait_for_renewals(4 * (len(holds) + 1))

    assert passed(holds) == list(holds)
    relay.wait_for_renewals(2 * (len(holds) + 1))
    for hold in [*holds.values(), unasked]:
        assert hold.is_silent()
        hold.unlock()


@pytest.mark.parametrize(
    "client",
    # Go reads its clocks without the C library. clients/go/uptime_linux_test.go stands in.
    [pytest.param(c, marks=pytest.mark.xdist_group(c)) for c in CLIENTS if c != "go"],
)
def test_no_check_passes_after_the_machine_was_suspended(client, new_driver, sidecar, machine):
    app = new_driver([*machine.run, *command_of(client)], sidecar.address)
    holds = hold_for_each_way(app, client)

    with sidecar.frozen():
        with app.frozen():
            ask(holds)
            machine.suspend(TTL)

        assert passed(holds) == []


def test_a_command_gets_no_more_time_after_the_machine_was_suspended(sidecar, machine):
    script = "trap 'echo worked on' TERM; echo $PPID; while sleep 0.05; do :; done"
    run = [setting("SIDELOCK"), "run", f"--addr={sidecar.address}", f"--ttl={TTL}ms", "a"]
    command = [*machine.run, *run, "--", "sh", "-c", script]

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=CLEAN_ENV) as wrapper:
        supervisors = [wrapper.pid, int(wrapper.stdout.readline())]
        with sidecar.frozen():
            for pid in supervisors:
                os.kill(pid, signal.SIGSTOP)
            machine.suspend(TTL)
            for pid in supervisors:
                os.kill(pid, signal.SIGCONT)

            assert wrapper.stdout.read() == ""
    assert wrapper.returncode == LOST
